"""`qa loop`: plays a journey that many checks read, and lets others use the chat themselves."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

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
    UsageError,
)
from qarig.student_loop.chat.conversation import BYPASSED
from qarig.student_loop.checks import ACTION_CHECKS, JOURNEY_CHECKS, MATRIX_CHECKS, SESSION_CHECKS
from qarig.student_loop.drivers.presets import START_CLUES
from qarig.student_loop.harness.launch import BrowserEnvironment, is_built_in
from qarig.student_loop.harness.matrix.plan import parse_scenario
from qarig.student_loop.harness.opened import OpenedLoop
from qarig.student_loop.journeys.explore import explore
from qarig.student_loop.journeys.file import BUILT_IN, FileJourney
from qarig.student_loop.journeys.playing import load_journey
from qarig.student_loop.journeys.student import Journey
from qarig.student_loop.ledger import Ledger
from qarig.student_loop.record import CheckId
from qarig.student_loop.settings import LoopPolicy, LoopSettings

_SESSION_IDS = {check.id for check in SESSION_CHECKS}
_CUT_OFF = "the journey was cut off before its end"


def _journey(settings: LoopSettings) -> Journey | None:
    """None for the monkey."""
    name = settings.journey or ("tutor" if is_built_in(settings) else "explore")
    if name.strip().lower() != "monkey":
        return load_journey(name)
    if settings.uses_matrix or settings.probe_only:
        raise UsageError("the monkey goes with none of --matrix, --scenario and --probe-only")
    return None


async def _require_a_working_chat(opened: OpenedLoop) -> None:
    """Where the journey could not hold a conversation, each session would only fail alike."""
    harness = await opened.recorded()
    if harness.unfinished or harness.model_unused:
        raise Blocked(_CUT_OFF if harness.unfinished else "the app did not ask the fake model")
    for record in harness.records:
        if record.obstacle or (record.aborted and (record.ended_early or not record.answered)):
            raise harness.ended_early(record)
    if bypassed := [x for x in harness.problems(CheckId.GARBLED_REPLY) if x[1].what == BYPASSED]:
        raise Inconclusive.blocked_by(CheckId.GARBLED_REPLY.value, harness.finding(bypassed))


class LoopSuite(Suite[LoopSettings, Any]):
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

    def checks(self, settings: LoopSettings) -> Sequence[Check[Any]]:
        journey = _journey(settings)
        checks: list[Check[Any]] = [*JOURNEY_CHECKS]
        if journey not in BUILT_IN.values():
            checks += ACTION_CHECKS
        if settings.scenario is not None:
            parse_scenario(settings.scenario)
        if settings.uses_matrix:
            return checks + MATRIX_CHECKS
        explores = journey is explore or (isinstance(journey, FileJourney) and journey.explores)
        return checks + SESSION_CHECKS if explores and not settings.probe_only else checks

    def catalog(self) -> Sequence[Check[Any]]:
        return [*JOURNEY_CHECKS, *ACTION_CHECKS, *SESSION_CHECKS, *MATRIX_CHECKS]

    def describe(self, settings: LoopSettings) -> str:
        return (
            settings.url or settings.start or "the built-in tutor (give a URL or --start for yours)"
        )

    def concurrency(self, settings: LoopSettings) -> int:
        return settings.jobs

    @contextlib.asynccontextmanager
    async def open(self, settings: LoopSettings, run: Run) -> AsyncIterator[OpenedLoop]:
        policy = run.policy.section("loop", LoopPolicy)
        if settings.issue_class is not None:
            Ledger.of_project().require_room(settings.issue_class, policy.max_repair_iterations)
        journey = _journey(settings)
        if isinstance(journey, FileJourney) and not settings.browser_state:
            settings = settings.model_copy(update={"browser_state": journey.file.browser_state})
        opened = OpenedLoop(BrowserEnvironment(settings, run), journey)
        async with opened.started():
            yield opened
        # After the checks, which report what was found until then.
        if opened.error:
            raise opened.error
        for record in opened.environment.records:
            if record.obstacle:
                raise CannotRunError(record.obstacle)

    async def call_check(self, opened: OpenedLoop, check: Check[Any]) -> Observed | None:
        if check.id in _SESSION_IDS:
            return await self._play(opened, check)
        harness = await opened.recorded()
        if not harness.unfinished:
            return await check.function(harness)
        with contextlib.suppress(Skip, Inconclusive):
            await check.function(harness)
        raise Blocked(_CUT_OFF)

    async def _play(self, opened: OpenedLoop, check: Check[Any]) -> Observed | None:
        run, journey = opened.environment.run, _journey(opened.environment.settings)
        if opened.has_journey_begun or journey is not explore:
            await _require_a_working_chat(opened)
        company = run.jobs > 1 and len(_SESSION_IDS.intersection(run.selected)) > 1
        return await opened.sessions.play(
            check.id, check.function, alone=check.alone, company=company
        )


SUITE = LoopSuite()
