"""The suite `offload`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from dataclasses import replace
from typing import Any

from qarig.core import (
    CannotRunError,
    Check,
    Example,
    QarigError,
    Run,
    Suite,
    finish_within,
    load_target,
)
from qarig.tool_offload.checks import basics, bus, faults, isolation
from qarig.tool_offload.drivers.base import OffloadDriver
from qarig.tool_offload.harness import REAL_RESULT, OffloadHarness, new_conversation
from qarig.tool_offload.model import Entry
from qarig.tool_offload.settings import OffloadSettings

_RUNTIME_CHECKS = (*basics.checks, *faults.checks, *isolation.checks)


def _harness(driver: OffloadDriver, settings: OffloadSettings) -> OffloadHarness:
    return OffloadHarness(driver, settings.deadline, settings.timeout + 2 * settings.deadline)


async def _delivers(target: Any, settings: OffloadSettings) -> bool:
    if settings.bus:
        entry = Entry(new_conversation().inbox, "result", {"text": REAL_RESULT})
        await target.push([entry])
        return entry.payload in await target.take(entry.queue)
    async with aclosing(_harness(target, settings)) as harness:
        return REAL_RESULT in (await harness.quick_call()).text


class OffloadSuite(Suite[OffloadSettings, Any]):
    """Check a runtime that moves slow tool calls to the background."""

    name = "offload"
    settings = OffloadSettings
    exclusive_keys = (("target", "bus"),)
    modes = ("runtime", "bus")
    main_job = "deliver a result"
    example = Example(
        "A runtime that moves slow tools to the background.", {"target": "my_module:target"}
    )

    def mode(self, settings: OffloadSettings) -> str:
        return "bus" if settings.bus else "runtime"

    def checks(self, settings: OffloadSettings) -> Sequence[Check[Any]]:
        limit = 5 * (settings.timeout + 2 * settings.deadline)
        return [
            replace(c, timeout=limit) for c in (bus.checks if settings.bus else _RUNTIME_CHECKS)
        ]

    def catalog(self) -> Sequence[Check[Any]]:
        return [*_RUNTIME_CHECKS, *bus.checks]

    def describe(self, settings: OffloadSettings) -> str:
        chosen = settings.bus or settings.target
        if chosen == "reference":
            return "the built-in runtime (give --target to check your own)"
        return f"the {'bus' if settings.bus else 'runtime'} {getattr(chosen, '__name__', chosen)}"

    def concurrency(self, settings: OffloadSettings) -> int:
        return 8

    @asynccontextmanager
    async def open(self, settings: OffloadSettings, run: Run) -> AsyncIterator[Any]:
        make = settings.bus or settings.target
        if isinstance(make, str):
            make = load_target("offload", make, mode="bus" if settings.bus else "")
        async with AsyncExitStack() as stack:
            try:
                opening: AbstractAsyncContextManager[Any]
                opening = make() if settings.bus else make(settings.deadline)
                opened = await stack.enter_async_context(opening)
            except QarigError:
                raise
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                raise CannotRunError(
                    f"opening {run.target} as an async context failed: {problem}"
                ) from error
            with suppress(Exception):  # the checks say what is wrong
                if await finish_within(_delivers(opened, settings), settings.timeout):
                    run.saw_main_job()
            yield opened, settings

    def open_check(
        self, opened: tuple[Any, OffloadSettings], check: Check[Any]
    ) -> AbstractAsyncContextManager[Any]:
        target, settings = opened
        bus.TIMEOUT.set(settings.timeout)
        return nullcontext(target) if settings.bus else aclosing(_harness(target, settings))


SUITE = OffloadSuite()
