"""Finds the journey that `--journey` names, and plays it."""

import contextlib
import inspect
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.async_api import Error

from qarig.core import CannotRunError, QarigError, UsageError
from qarig.core.references import load
from qarig.student_loop.chat.find_input import NoChat
from qarig.student_loop.journeys.file import BUILT_IN, FileJourney, read_journey
from qarig.student_loop.journeys.inspection import users_line
from qarig.student_loop.journeys.student import Journey, Student
from qarig.student_loop.record import RecordedFailure, StepFailed


def load_journey(name: str) -> Journey:
    if journey := BUILT_IN.get(name.strip().lower()):
        return journey
    path = Path(name).expanduser()
    if path.suffix.lower() == ".py" or (":" in name and not path.exists()):
        return load_python(name)
    if not path.suffix and not path.exists():
        raise UsageError(f"there is no journey {name!r}; give explore, tutor, monkey or a file")
    return FileJourney(read_journey(path), path.parent)


async def play(journey: Journey, student: Student) -> None:
    """A failure ends the journey, and stays on the student's record."""
    try:
        await journey(student)
    except (AssertionError, Error) as error:
        student.record.ended_early = True
        if not isinstance(error, RecordedFailure | NoChat):
            # Raised between steps, so no step has seen it yet.
            with contextlib.suppress(StepFailed):
                async with student.step("the journey's own code"):
                    raise


_UNAWAITED = re.compile(r"coroutine '(.+)' was never awaited")
_STEPS = ("Student.", "Page.", "Locator", "explore", "tutor")


@dataclass(frozen=True)
class PythonJourney:
    function: Journey

    async def __call__(self, student: Student) -> None:
        """A mistake in the journey is told with its line, and is never a verdict on the app."""
        with warnings.catch_warnings():
            warnings.filterwarnings("always", _UNAWAITED.pattern)
            forgotten = _note_unawaited()
            try:
                await self.function(student)
            except (AssertionError, Error, QarigError):
                raise
            except Exception as error:
                where = users_line(error) or "the journey"
                raise CannotRunError(f"{where} raised {type(error).__name__}: {error}") from None
        # A step that is not awaited checks nothing, and the run would pass without it.
        if forgotten:
            raise CannotRunError(forgotten[0])


def _note_unawaited() -> list[str]:
    """Until `catch_warnings` ends. Other warnings are shown as ever."""
    found, show = list[str](), warnings.showwarning

    def note(
        message: Warning | str, category: type[Warning], file: str, line: int, *more: Any
    ) -> None:
        if (call := _UNAWAITED.match(str(message))) and call[1].startswith(_STEPS):
            found.append(f"{Path(file).name}:{line}: {call[1]} did not run, for lack of `await`")
        else:
            show(message, category, file, line, *more)

    warnings.showwarning = note  # type: ignore[assignment]
    return found


def load_python(name: str) -> PythonJourney:
    """`name` is a `.py` file with a function `journey`, or `module:function`."""
    reference, path = name, Path(name).expanduser()
    if path.suffix.lower() == ".py":
        _require_valid(path)
        reference = f"{path}:journey"
    function = load(reference)
    if not inspect.iscoroutinefunction(function):
        raise UsageError(f"{name}: a journey is `async def journey(student)`")
    return PythonJourney(function)


def _require_valid(path: Path) -> None:
    try:
        compile(path.read_bytes(), str(path), "exec")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except SyntaxError as error:
        raise UsageError(f"{path}:{error.lineno}: not valid Python: {error.msg}") from None
