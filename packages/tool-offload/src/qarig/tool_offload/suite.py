"""The suite `offload`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    nullcontext,
)
from typing import Any

from qarig.core import CannotRunError, Check, Example, QarigError, Run, Suite, load_target
from qarig.tool_offload.checks import basics, bus, faults, isolation
from qarig.tool_offload.harness import OffloadHarness
from qarig.tool_offload.settings import OffloadSettings

_RUNTIME_CHECKS = (*basics.checks, *faults.checks, *isolation.checks)


class OffloadSuite(Suite[OffloadSettings, Any]):
    """Check a runtime that moves slow tool calls to the background."""

    name = "offload"
    settings = OffloadSettings
    exclusive_keys = (("target", "bus"),)
    modes = ("runtime", "bus")
    example = Example(
        "A runtime that moves slow tools to the background.", {"target": "my_module:target"}
    )

    def mode(self, settings: OffloadSettings) -> str:
        return "bus" if settings.bus else "runtime"

    def checks(self, settings: OffloadSettings) -> Sequence[Check[Any]]:
        return list(bus.checks) if settings.bus else _RUNTIME_CHECKS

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
            yield opened if settings.bus else OffloadHarness(opened, settings.deadline)

    def open_check(self, opened: Any, check: Check[Any]) -> AbstractAsyncContextManager[Any]:
        if isinstance(opened, OffloadHarness):
            return aclosing(OffloadHarness(opened.target, opened.deadline))
        return nullcontext(opened)


SUITE = OffloadSuite()
