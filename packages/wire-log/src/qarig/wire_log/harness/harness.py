"""A store under test, as a check is given it."""

import inspect
import json
import sys
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from qarig.core import (
    Blocked,
    Child,
    Finding,
    Skip,
    WaitTimeoutError,
    wait_for,
)
from qarig.wire_log.codec import Record
from qarig.wire_log.drivers.base import KEY, SCOPE, Factory, StoreDriver, StoreFailedError, numbered
from qarig.wire_log.harness.child import ANSWER, ANSWERED


class Hung(Finding):
    """A call of the store did not return."""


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


@dataclass
class StoreHarness:
    """A store and an empty folder, for one check."""

    store: Store
    root: Path
    timeout: float
    """Seconds that one call of the store may take."""
    last_progress: float = field(default_factory=time.monotonic)

    def progress(self) -> None:
        self.last_progress = time.monotonic()

    @property
    def file(self) -> Path:
        return self.root / SCOPE / KEY

    def open(self) -> StoreDriver:
        return StoreDriver(self.store.factory, self.root, self.progress)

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
            return await self.answer_of(child)

    async def wait_for_output(self, child: Child, text: str) -> bool:
        """False if the process ends first. It may take any time, while it prints something."""

        def news(length: int) -> bool:
            self.progress()
            return len(child.output) > length or not child.running

        while text not in (output := child.output) and child.running:
            try:
                await wait_for(partial(news, len(output)), timeout=self.timeout)
            except WaitTimeoutError:
                raise Hung(
                    f"the store hung for {self.timeout:g} s in a process of its own"
                ) from None
        return text in child.output

    async def answer_of(self, child: Child) -> dict[str, Any]:
        if not await self.wait_for_output(child, ANSWERED):
            raise Blocked(f"{child.name} exited with status {child.returncode}:\n{child.tail()}")
        line = child.output.partition(ANSWER)[2].partition(ANSWERED)[0]
        answer: dict[str, Any] = json.loads(line)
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
