"""Finds the journey that `--journey` names, and plays it."""

import contextlib
from pathlib import Path

from playwright.async_api import Error

from qarig.core import UsageError
from qarig.student_loop.chat.reaching import NoChat
from qarig.student_loop.journeys.file import read_journey
from qarig.student_loop.journeys.file_playing import BUILT_IN, FileJourney
from qarig.student_loop.journeys.python import load_python
from qarig.student_loop.record import Blamed, StepFailed
from qarig.student_loop.student import Journey, Student


def load_journey(name: str) -> Journey:
    if journey := BUILT_IN.get(name.strip().lower()):
        return journey
    path = Path(name).expanduser()
    if path.suffix.lower() == ".py" or (":" in name and not path.exists()):
        return load_python(name)
    if not path.suffix and not path.exists():
        raise UsageError(f"there is no journey {name!r}; give explore, tutor or a file")
    return FileJourney(read_journey(path), path.parent)


async def play(journey: Journey, student: Student) -> None:
    """A failure ends the journey, and stays on the student's record."""
    try:
        await journey(student)
    except (AssertionError, Error) as error:
        student.record.ended_early = True
        if not isinstance(error, Blamed | NoChat):
            # Raised between steps, so no step has seen it yet.
            with contextlib.suppress(StepFailed):
                async with student.step("the journey's own code"):
                    raise
