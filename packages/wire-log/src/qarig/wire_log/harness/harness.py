"""A store under test, and how each check is run on it."""

import asyncio
import contextvars
import inspect
import json
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarig.core import (
    CannotRunError,
    Child,
    Finding,
    Inconclusive,
    Observed,
    Skip,
    WaitTimeoutError,
    temp_folder,
    wait_for,
)
from qarig.core.suites.checks import CheckFunction
from qarig.wire_log.codec import Record
from qarig.wire_log.drivers.base import KEY, SCOPE, Factory, StoreDriver, StoreFailedError, numbered
from qarig.wire_log.harness.child import ANSWER

TIMEOUT = 45.0


@dataclass(frozen=True)
class Store:
    name: str
    factory: Factory

    @property
    def reference(self) -> str | None:
        """How another process can import the factory."""
        if ":" in self.name:
            return self.name
        name = getattr(self.factory, "__qualname__", "<")
        module = inspect.getmodule(self.factory)
        if "<" in name or not module or not module.__file__:
            return None
        # A test module is often importable by its file alone.
        packaged = "." in module.__name__ and not Path(module.__file__).name.startswith("test_")
        return f"{module.__name__ if packaged else module.__file__}:{name}"


@dataclass(frozen=True)
class StoreHarness:
    """A store and an empty folder, for one check."""

    store: Store
    root: Path

    @property
    def file(self) -> Path:
        return self.root / SCOPE / KEY

    def open(self) -> StoreDriver:
        return StoreDriver(self.store.factory, self.root)

    async def save(self, records: list[Record]) -> None:
        async with self.open() as store:
            await store.save(records)

    async def expect(self, wanted: list[Record], when: str) -> None:
        """Read through a new store, so that nothing comes from the old one's memory."""
        async with self.open() as store:
            expect_records(await store.read(), wanted, when)

    async def start_on_disk(self) -> None:
        """Store record 0, or skip a store that does not use the folder."""
        await self.save(numbered(0))
        if not any(path.is_file() for path in self.root.rglob("*")):
            raise Skip("the store keeps nothing in the folder that its factory is given")

    async def start_in_file(self) -> None:
        await self.save(numbered(0))
        if not self.file.is_file():
            raise Skip("the store keeps no file at <root>/<scope>/<key>")

    def start(self, scenario: str) -> Child:
        """Run a scenario of `child.py` in a process of its own."""
        if not (reference := self.store.reference):
            raise Skip("another process must import the factory: define it at a module's top level")
        module = "qarig.wire_log.harness.child"
        command = [sys.executable, "-m", module, reference, scenario, str(self.root), *sys.path]
        return Child(command, name="the store's process")

    async def run(self, scenario: str) -> dict[str, Any]:
        async with self.start(scenario) as child:
            return await answer_of(child)


async def answer_of(child: Child) -> dict[str, Any]:
    def answers() -> list[str]:
        lines = child.output.splitlines(keepends=True)
        return [line for line in lines if line.startswith(ANSWER) and line.endswith("\n")]

    try:
        await wait_for(lambda: bool(answers()) or not child.running, timeout=TIMEOUT - 5)
    except WaitTimeoutError:
        raise Finding(f"the store hung for {TIMEOUT - 5:g} s in a process of its own") from None
    if not answers():
        raise CannotRunError(f"{child.name} exited with status {child.returncode}:\n{child.tail()}")
    answer: dict[str, Any] = json.loads(answers()[0].removeprefix(ANSWER))
    if "failed" in answer:
        raise StoreFailedError(answer["failed"])
    return answer


def _brief(records: list[Record]) -> list[object]:
    return [r.get("n", r) if isinstance(r, dict) else r for r in records]


def expect_records(found: list[Record], wanted: list[Record], when: str) -> None:
    if found == wanted:
        return
    pairs = enumerate(zip(found, wanted, strict=False))
    index = next((i for i, (a, b) in pairs if a != b), min(len(found), len(wanted)))
    raise Finding(
        f"{when}, the log has {len(found)} records for {len(wanted)}, and differs at index {index}",
        expected=wanted[index : index + 1],
        found=found[index : index + 1],
        expected_numbers=_brief(wanted),
        found_numbers=_brief(found),
    )


async def _in_own_thread(
    check: CheckFunction[StoreHarness], harness: StoreHarness
) -> Observed | None:
    """A store may block, hang, or be tied to its thread and loop. The runner must not care."""
    outcome: Future[Observed | None] = Future()

    async def main() -> Observed | None:
        return await check(harness)

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(main()))
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    if not (done := (await asyncio.wait([asyncio.wrap_future(outcome)], timeout=TIMEOUT))[0]):
        raise Finding(f"the store did not answer within {TIMEOUT:g} s")
    return done.pop().result()


async def run_on_each(
    stores: Sequence[Store], check: CheckFunction[StoreHarness]
) -> Observed | None:
    """Run a check on every store of the target. It is skipped only if all of them skip it."""
    passed: list[str] = []
    excuse: Exception = Skip("there is no store")
    for store in stores:
        label = f"{store.name}: " if len(stores) > 1 else ""
        with temp_folder("wire") as folder:
            # Deep enough that a name which escapes the root still lands in our folder.
            (root := folder / "outer" / "inner" / "root").mkdir(parents=True)
            try:
                seen = await _in_own_thread(check, StoreHarness(store, root))
                if len(stores) == 1 or not isinstance(seen, Observed | None):
                    return seen
                passed.append(store.name)
            except (Skip, Inconclusive) as reason:
                excuse = reason
            except StoreFailedError as error:
                raise Finding(f"{label}{error}") from error
            except Finding as finding:
                finding.summary = label + finding.summary
                raise
    if not passed:
        raise excuse
    return Observed(", ".join(passed))
