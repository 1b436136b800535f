"""A student for a test or a script, with or without an event loop."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from qarig.core import RunOptions, temp_folder
from qarig.core.blocking import entered, run_blocking
from qarig.core.running.config import Config
from qarig.core.running.execution import new_run
from qarig.student_loop.harness.launch import BrowserEnvironment
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.record import Record, StepFailed
from qarig.student_loop.suite import SUITE


class BlockingStudent:
    """A `Student` whose steps are called without `await`, and take plain functions."""

    def __init__(self, student: Student) -> None:
        self._student = student

    def step(self, name: str) -> contextlib.AbstractContextManager[None]:
        return entered(self._student.step(name))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._student, name)
        return functools.partial(self._call, found) if inspect.iscoroutinefunction(found) else found

    def _call(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        def adapted(value: Any) -> Any:
            # A callback takes steps of its own, so it must not run in the event loop's thread.
            return functools.partial(asyncio.to_thread, value) if callable(value) else value

        named = {key: adapted(value) for key, value in options.items()}
        try:
            return run_blocking(method(*map(adapted, arguments), **named))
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
                environment = await stack.enter_async_context(
                    BrowserEnvironment(self._settings, run).started()
                )
                app = await stack.enter_async_context(environment.app())
                user = await stack.enter_async_context(environment.user(app, record, strict=True))
            yield user.student
        if late := record.unraised():
            raise StepFailed(run.sanitizer.redact_message(f"after the last step: {late}"))

    async def __aenter__(self) -> Student:
        self._open = self._visit()
        return await self._open.__aenter__()

    async def __aexit__(self, *failure: Any) -> None:
        await self._open.__aexit__(*failure)

    def __enter__(self) -> BlockingStudent:
        return BlockingStudent(run_blocking(self.__aenter__()))

    def __exit__(self, *failure: Any) -> None:
        run_blocking(self.__aexit__(*failure))
