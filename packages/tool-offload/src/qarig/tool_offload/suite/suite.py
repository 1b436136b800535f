"""The suite `offload`."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import Field

from qarig.core import CannotRunError, Check, Observed, QarigError, Run, Section, Suite, load_target
from qarig.tool_offload.suite import basics, bus_checks, faults
from qarig.tool_offload.suite.scene import Scene, new_scene


class Settings(Section):
    target: str | Callable[..., Any] = "reference"
    """`reference`, `postgres`, `agentscope`, or `module:attribute` of your own."""
    bus: str | Callable[..., Any] | None = None
    """Check a bus instead: `memory`, `postgres`, or `module:attribute` of your own."""
    deadline: float = Field(0.5, gt=0, le=10)
    """The seconds after which the target is told to offload."""


def _in_a_scene(check: Check[Scene]) -> Check[Scene]:
    async def run(stage: Scene) -> Observed | None:
        async with new_scene(stage.target, stage.deadline) as scene:
            return await check.function(scene)

    return replace(check, function=run, timeout=110)


class Offload(Suite[Settings, Any]):
    name = "offload"
    settings = Settings
    rivals = (("target", "bus"),)

    def checks(self, settings: Settings) -> Sequence[Check[Any]]:
        if settings.bus:
            return list(bus_checks.CHECKS)
        return [_in_a_scene(check) for check in (*basics.CHECKS, *faults.CHECKS)]

    def catalog(self) -> Sequence[Check[Any]]:
        return [*self.checks(Settings()), *bus_checks.CHECKS]

    def describe(self, settings: Settings) -> str:
        chosen = settings.bus or settings.target
        if chosen == "reference":
            return "the built-in runtime (give --target to check your own)"
        return f"the {'bus' if settings.bus else 'runtime'} {getattr(chosen, '__name__', chosen)}"

    def concurrency(self, settings: Settings) -> int:
        return 8

    @asynccontextmanager
    async def open(self, settings: Settings, run: Run) -> AsyncIterator[Any]:
        make = settings.bus or settings.target
        if isinstance(make, str):
            make = load_target("offload-bus" if settings.bus else "offload", make)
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
            yield opened if settings.bus else Scene(opened, settings.deadline)


SUITE = Offload()
