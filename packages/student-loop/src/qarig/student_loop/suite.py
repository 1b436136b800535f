"""`qa loop`: plays the journey once, and lets each check read what was seen."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence

from qarig.core import CannotRunError, Check, Example, Run, Suite
from qarig.student_loop.checks import ALL_CHECKS, JOURNEY_CHECKS
from qarig.student_loop.drivers.presets import START_CLUES
from qarig.student_loop.harness.harness import UNTRUSTED, LoopHarness
from qarig.student_loop.harness.launch import BrowserEnvironment, is_built_in
from qarig.student_loop.harness.matrix.plan import parse_scenario
from qarig.student_loop.harness.matrix.running import run_matrix
from qarig.student_loop.journeys.file import FileJourney
from qarig.student_loop.journeys.playing import load_journey, play
from qarig.student_loop.journeys.student import Journey
from qarig.student_loop.ledger import Ledger
from qarig.student_loop.record import Record
from qarig.student_loop.settings import LoopPolicy, LoopSettings


def _journey(settings: LoopSettings) -> Journey:
    return load_journey(settings.journey or ("tutor" if is_built_in(settings) else "explore"))


def _uses_matrix(settings: LoopSettings) -> bool:
    return settings.matrix or settings.scenario is not None


def _write_steps(environment: BrowserEnvironment) -> None:
    """Also after Ctrl-C or the run's limit, when no check gets to tell."""
    visits = [
        {
            "name": record.name,
            "scenario": record.scenario,
            "steps": [step.as_evidence() for step in record.steps],
            "problems": [f"{problem.check}: {problem}" for problem in record.problems],
        }
        for record in environment.records
    ]
    data = {"schema": "qarig.steps/1", "caution": UNTRUSTED, "visits": visits}
    safe = environment.run.sanitizer.value(data, cut=False)
    environment.run.write("steps.json", json.dumps(safe, indent=1, ensure_ascii=False) + "\n")
    for record in environment.records:
        for notice in record.notices:
            environment.run.notice(notice)


class LoopSuite(Suite[LoopSettings, LoopHarness]):
    """Play a user through a chat or tutor app in Chromium, and report what happened."""

    name = "loop"
    settings = LoopSettings
    exclusive_keys = (("url", "start"),)
    needs = ("chromium",)
    example = Example(
        "A chat app, in a browser. It gets PORT and the fake model as OPENAI_BASE_URL.",
        {"start": "python app.py --port {port}"},
        START_CLUES,
    )

    def checks(self, settings: LoopSettings) -> Sequence[Check[LoopHarness]]:
        _journey(settings)
        if settings.scenario is not None:
            parse_scenario(settings.scenario)
        return ALL_CHECKS if _uses_matrix(settings) else JOURNEY_CHECKS

    def catalog(self) -> Sequence[Check[LoopHarness]]:
        return ALL_CHECKS

    def describe(self, settings: LoopSettings) -> str:
        return (
            settings.url or settings.start or "the built-in tutor (give a URL or --start for yours)"
        )

    def time_limit(self, settings: LoopSettings) -> float:
        if settings.matrix:
            return 900.0 * settings.cycles
        return 600.0 if settings.journey not in (None, "explore") else 110.0

    @contextlib.asynccontextmanager
    async def open(self, settings: LoopSettings, run: Run) -> AsyncIterator[LoopHarness]:
        policy = run.policy.section("loop", LoopPolicy)
        if settings.issue_class is not None:
            Ledger.of_project().require_room(settings.issue_class, policy.max_repair_iterations)
        journey, coverage = _journey(settings), None
        if isinstance(journey, FileJourney) and not settings.browser_state:
            settings = settings.model_copy(update={"browser_state": journey.file.browser_state})
        async with BrowserEnvironment.set_up(settings, run) as environment:
            try:
                if _uses_matrix(settings):
                    coverage = await run_matrix(environment, journey)
                else:
                    record = Record("journey")
                    async with environment.app() as app, environment.user(app, record) as user:
                        await play(journey, user.student)
            finally:
                _write_steps(environment)
        asked = any(record.replies for record in environment.records)
        if asked and (model := environment.unused_model):
            run.notice(model.no_request_message())
        yield LoopHarness(environment.records, coverage)
        # After the checks, which may know why there was no chat.
        for record in environment.records:
            if record.obstacle:
                raise CannotRunError(record.obstacle)


SUITE = LoopSuite()
