"""A student for a test or a script, with or without an event loop."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from qarig.core import RunOptions, temp_folder
from qarig.core.running.config import Config
from qarig.core.running.runner import new_run
from qarig.student_loop.record import Record, StepFailed
from qarig.student_loop.stage import Stage
from qarig.student_loop.student import Student
from qarig.student_loop.suite import SUITE


class BlockingStudent:
    """A `Student` whose steps are called without `await`, and take plain functions."""

    def __init__(self, student: Student, portal: BlockingPortal) -> None:
        self._student, self._portal = student, portal

    def step(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self._portal.wrap_async_context_manager(self._student.step(name))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._student, name)
        return functools.partial(self._call, found) if inspect.iscoroutinefunction(found) else found

    def _call(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        def adapted(value: Any) -> Any:
            # A callback calls back into the portal, so it must not run in the portal's thread.
            return functools.partial(asyncio.to_thread, value) if callable(value) else value

        named = {key: adapted(value) for key, value in options.items()}
        try:
            return self._portal.call(functools.partial(method, *map(adapted, arguments), **named))
        except StepFailed as failure:
            raise failure.with_traceback(None) from None


class Visit:
    """Starts the browser, and the app if `start` is given. Use it with `with` or `async with`.

    `settings` are the keys of `[loop]`. Any finding raises `StepFailed` at the end of its step.
    Screenshots and the conversation are kept only if `out` names a folder.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        out: Path | str | None = None,
        policy: Path | str | None = None,
        **settings: Any,
    ) -> None:
        self._settings = Config.empty().settings(SUITE, settings | ({"url": url} if url else {}))
        self._options = RunOptions.model_validate({"out": out, "policy": policy})

    @contextlib.asynccontextmanager
    async def _visit(self) -> AsyncIterator[Student]:
        record = Record("visit")
        async with contextlib.AsyncExitStack() as stack:
            folder = self._options.out or stack.enter_context(temp_folder("run"))
            folder.mkdir(parents=True, exist_ok=True)
            run = new_run(SUITE, self._settings, self._options, folder.absolute())
            # Only while starting: set-up and clean-up may run in different contexts.
            with run.sanitizer.activate():
                stage = await stack.enter_async_context(Stage.set_up(self._settings, run))
                site = await stack.enter_async_context(stage.site())
                seat = await stack.enter_async_context(stage.seat(site, record, strict=True))
            yield seat.student
        if late := record.unraised():
            raise StepFailed(run.sanitizer.redact_message(f"after the last step: {late}"))

    async def __aenter__(self) -> Student:
        self._open = self._visit()
        return await self._open.__aenter__()

    async def __aexit__(self, *failure: Any) -> None:
        await self._open.__aexit__(*failure)

    def __enter__(self) -> BlockingStudent:
        with contextlib.ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            student = stack.enter_context(portal.wrap_async_context_manager(self._visit()))
            self._stack = stack.pop_all()
        return BlockingStudent(student, portal)

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)
