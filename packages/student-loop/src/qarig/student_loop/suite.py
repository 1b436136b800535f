"""`qa loop`: plays the journey once, and lets each check read what was seen."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator, Sequence

from qarig.core import (
    Blocked,
    CannotRunError,
    Check,
    Example,
    Inconclusive,
    Observed,
    Run,
    Skip,
    Suite,
)
from qarig.student_loop.checks import ALL_CHECKS, JOURNEY_CHECKS
from qarig.student_loop.drivers.presets import START_CLUES
from qarig.student_loop.harness.harness import UNTRUSTED, LoopHarness
from qarig.student_loop.harness.launch import BrowserEnvironment, is_built_in
from qarig.student_loop.harness.matrix.coverage import Coverage
from qarig.student_loop.harness.matrix.plan import parse_scenario
from qarig.student_loop.harness.matrix.running import run_matrix
from qarig.student_loop.journeys.file import FileJourney
from qarig.student_loop.journeys.playing import load_journey, play
from qarig.student_loop.journeys.student import Journey
from qarig.student_loop.ledger import Ledger
from qarig.student_loop.record import Record
from qarig.student_loop.settings import LoopPolicy, LoopSettings

_KEPT_FOR_CHECKS = 4.0
_NO_MODEL = "If the app has no model, set uses_model = false under [loop]."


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


async def _play(environment: BrowserEnvironment, journey: Journey) -> Coverage | None:
    async with environment.started():
        try:
            if _uses_matrix(environment.settings):
                return await run_matrix(environment, journey)
            async with environment.app() as app, environment.user(app, Record("journey")) as user:
                await play(journey, user.student)
            return None
        finally:
            _write_steps(environment)


async def _recorded(
    environment: BrowserEnvironment, playing: asyncio.Task[Coverage | None]
) -> LoopHarness:
    """What the journey saw, also if it is cut off. The checks get the last of the run's time."""
    run, records = environment.run, environment.records
    left = run.deadline - time.monotonic()
    kept = min(_KEPT_FOR_CHECKS, left / 10)
    await asyncio.wait([playing], timeout=None if left == math.inf else left - kept)
    if not playing.done():
        playing.cancel()
        await asyncio.wait([playing], timeout=kept / 4)
        reason = "the run reached its time limit during the journey; raise it with --time-limit"
        return LoopHarness(records, unfinished=reason)
    if isinstance(error := playing.exception(), CannotRunError) and records:
        return LoopHarness(records, unfinished=str(error))
    advice = None
    if environment.settings.uses_model and (model := environment.unused_model):
        advice = model.no_request_message(_NO_MODEL)
    if not any(record.expects_model for record in records):
        if advice and any(record.replies for record in records):
            run.notice(advice)
        advice = None
    return LoopHarness(records, playing.result(), model_unused=advice)


class LoopSuite(Suite[LoopSettings, LoopHarness]):
    """Play a user through a chat or tutor app in Chromium, and report what happened."""

    name = "loop"
    settings = LoopSettings
    exclusive_keys = (("url", "start"),)
    main_job = "answer a user"
    open_timeout = None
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

    def concurrency(self, settings: LoopSettings) -> int:
        return settings.jobs

    @contextlib.asynccontextmanager
    async def open(self, settings: LoopSettings, run: Run) -> AsyncIterator[LoopHarness]:
        policy = run.policy.section("loop", LoopPolicy)
        if settings.issue_class is not None:
            Ledger.of_project().require_room(settings.issue_class, policy.max_repair_iterations)
        journey = _journey(settings)
        if isinstance(journey, FileJourney) and not settings.browser_state:
            settings = settings.model_copy(update={"browser_state": journey.file.browser_state})
        environment = BrowserEnvironment(settings, run)
        playing = asyncio.create_task(_play(environment, journey))
        try:
            harness = await _recorded(environment, playing)
            if harness.saw_main_job:
                run.saw_main_job()
            yield harness
        finally:
            if not playing.cancelling():
                playing.cancel()
            await asyncio.gather(playing, return_exceptions=True)
        # After the checks, which report what was found until then.
        for problem in (harness.unfinished, *(record.obstacle for record in harness.records)):
            if problem:
                raise CannotRunError(problem)

    async def call_check(self, opened: LoopHarness, check: Check[LoopHarness]) -> Observed | None:
        if not opened.unfinished:
            return await check.function(opened)
        with contextlib.suppress(Skip, Inconclusive):
            await check.function(opened)
        raise Blocked("the journey was cut off before its end")


SUITE = LoopSuite()
