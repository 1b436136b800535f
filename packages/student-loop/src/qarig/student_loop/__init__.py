"""Plays a user through a chat or tutor app in a browser."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.student_loop.harness.harness import LoopHarness
    from qarig.student_loop.journeys.api_response import ApiAnswer
    from qarig.student_loop.journeys.explore import explore
    from qarig.student_loop.journeys.student import Student
    from qarig.student_loop.journeys.tutor import tutor
    from qarig.student_loop.record import Reply, StepFailed
    from qarig.student_loop.settings import ChatSettings, LoopSettings
    from qarig.student_loop.suite import SUITE
    from qarig.student_loop.visit import Visit
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "SUITE",
    "ApiAnswer",
    "ChatSettings",
    "LoopHarness",
    "LoopSettings",
    "Reply",
    "StepFailed",
    "Student",
    "Visit",
    "explore",
    "tutor",
]
