"""`qa loop`: plays the journey once, and lets each check read what was seen."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence

from qarig.core import CannotRunError, Check, Run, Suite
from qarig.student_loop.checks import checks
from qarig.student_loop.journeys.file_playing import FileJourney
from qarig.student_loop.journeys.playing import load_journey, play
from qarig.student_loop.ledger.store import Ledger
from qarig.student_loop.matrix.plan import parse_scenario
from qarig.student_loop.matrix.running import run_matrix
from qarig.student_loop.outcome import UNTRUSTED, Outcome
from qarig.student_loop.record import Record
from qarig.student_loop.settings import LoopPolicy, LoopSettings
from qarig.student_loop.stage import Stage, is_built_in
from qarig.student_loop.student import Journey


def _journey(settings: LoopSettings) -> Journey:
    return load_journey(settings.journey or ("tutor" if is_built_in(settings) else "explore"))


def _uses_matrix(settings: LoopSettings) -> bool:
    return settings.matrix or settings.scenario is not None


def _write_steps(stage: Stage) -> None:
    """Also after Ctrl-C or the run's limit, when no check gets to tell."""
    visits = [
        {
            "name": record.name,
            "scenario": record.scenario,
            "steps": [step.frame() for step in record.steps],
            "problems": [f"{problem.oracle}: {problem}" for problem in record.problems],
        }
        for record in stage.records
    ]
    data = {"schema": "qarig.steps/1", "caution": UNTRUSTED, "visits": visits}
    safe = stage.run.sanitizer.value(data, cut=False)
    stage.run.write("steps.json", json.dumps(safe, indent=1, ensure_ascii=False) + "\n")
    for record in stage.records:
        for notice in record.notices:
            stage.run.notice(notice)


class LoopSuite(Suite[LoopSettings, Outcome]):
    name = "loop"
    settings = LoopSettings
    rivals = (("url", "start"),)

    def checks(self, settings: LoopSettings) -> Sequence[Check[Outcome]]:
        _journey(settings)
        if settings.scenario is not None:
            parse_scenario(settings.scenario)
        return checks(matrix=_uses_matrix(settings))

    def catalog(self) -> Sequence[Check[Outcome]]:
        return checks(matrix=True)

    def describe(self, settings: LoopSettings) -> str:
        return (
            settings.url or settings.start or "the built-in tutor (give a URL or --start for yours)"
        )

    def time_limit(self, settings: LoopSettings) -> float:
        if settings.matrix:
            return 900.0 * settings.cycles
        return 600.0 if settings.journey not in (None, "explore") else 110.0

    @contextlib.asynccontextmanager
    async def open(self, settings: LoopSettings, run: Run) -> AsyncIterator[Outcome]:
        policy = run.policy.section("loop", LoopPolicy)
        if settings.issue_class is not None:
            Ledger.of_project().require_room(settings.issue_class, policy.max_repair_iterations)
        journey, coverage = _journey(settings), None
        if isinstance(journey, FileJourney) and not settings.browser_state:
            settings = settings.model_copy(update={"browser_state": journey.file.browser_state})
        async with Stage.set_up(settings, run) as stage:
            try:
                if _uses_matrix(settings):
                    coverage = await run_matrix(stage, journey)
                else:
                    record = Record("journey")
                    async with stage.site() as site, stage.seat(site, record) as seat:
                        await play(journey, seat.student)
            finally:
                _write_steps(stage)
        asked = any(record.replies for record in stage.records)
        if stage.settings.start and asked and not stage.model_was_asked:
            run.notice(
                "THE FAKE MODEL SAW NO REQUEST. If the app uses a model, it is not this one: "
                "make it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or map them with env"
            )
        yield Outcome(stage.records, coverage)
        # After the checks, which may know why there was no chat.
        for record in stage.records:
            if record.obstacle:
                raise CannotRunError(record.obstacle)


SUITE = LoopSuite()
