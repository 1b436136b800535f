"""Runs the journey and the scenarios in lanes. A lane has one app; all share the browser."""

import asyncio
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from qarig.core import UsageError
from qarig.student_loop.browser.storage import state_of
from qarig.student_loop.drivers import tutor as tutor_api
from qarig.student_loop.harness.launch import BrowserEnvironment, RunningApp
from qarig.student_loop.harness.matrix.coverage import Coverage, Mark
from qarig.student_loop.harness.matrix.plan import (
    AXES,
    Scenario,
    describe,
    pairwise,
    parse_scenario,
)
from qarig.student_loop.harness.matrix.probes import run_probes
from qarig.student_loop.harness.matrix.scenario import ScenarioJourney
from qarig.student_loop.journeys.explore import explore
from qarig.student_loop.journeys.playing import play
from qarig.student_loop.journeys.student import Journey, Student
from qarig.student_loop.journeys.tutor import CHAT, tutor
from qarig.student_loop.record import Record
from qarig.student_loop.settings import ChatSettings, LoopPolicy

Lane = Callable[[RunningApp], Awaitable[None]]

_JOURNEY_STEPS = {
    "diagnostic": "answer the diagnostic",
    "locks": "probe the locked exercises and projects",
    "backups": "probe metrics and backups",
}
_NO_TUTOR = "only the tutor journey knows an API for this"
_MOST_UNCLEAN = 12
"""After so many, more scenarios would only wait out the same failure."""
_MOST_STALLS = 3
"""Visits in a row that gave up a step, after which the app counts as dead."""


class Planned(NamedTuple):
    cycle: int
    number: int
    scenario: Scenario


class _Matrix:
    def __init__(self, environment: BrowserEnvironment, journey: Journey) -> None:
        self.environment, self.journey, self.is_tutor = environment, journey, journey is tutor
        names = environment.run.policy.section("loop", LoopPolicy).scenario_coverage
        single = environment.settings.scenario is not None
        self.coverage = Coverage(0 if single else environment.settings.cycles, names)
        self.chat = CHAT if self.is_tutor else ChatSettings()
        self.entrance: str | None = None
        self._stalls = 0

    def plan(self) -> list[Planned]:
        settings, axes = self.environment.settings, dict(AXES)

        def exclude(axis: str, values: Sequence[str], reason: str) -> None:
            axes[axis] = tuple(value for value in axes[axis] if value not in values)
            for value in values:
                self.coverage.mark(f"{axis}={value}", "excluded", reason)

        if not self.is_tutor:
            exclude("progress", AXES["progress"], _NO_TUTOR)
            exclude("data", ["restore"], _NO_TUTOR)
            for name in _JOURNEY_STEPS:
                self.coverage.mark(f"journey={name}", "excluded", _NO_TUTOR)
        if not settings.start:
            exclude(
                "model", AXES["model"][1:], "only with --start is the fake model behind the app"
            )
        if settings.scenario is not None:
            scenario = parse_scenario(settings.scenario)
            for axis, value in scenario.items():
                if value not in axes[axis] and value != AXES[axis][0]:
                    raise UsageError(
                        f"{axis}={value}: {self.coverage.status(f'{axis}={value}').reason}"
                    )
            return [Planned(0, 1, scenario)]
        return [
            Planned(cycle, number, scenario)
            for cycle in range(settings.cycles)
            for number, scenario in enumerate(
                pairwise(axes, salt=f"{self.environment.run.seed}-{cycle}"), 1
            )
        ]

    def lanes(self, planned: list[Planned]) -> list[Lane]:
        """In an order that one app can follow too: progress is never taken back."""
        if self.is_tutor:
            groups = [
                [p for p in planned if p.scenario["progress"] == state]
                for state in AXES["progress"]
            ]
        else:
            groups = [
                planned[start :: self.environment.run.jobs]
                for start in range(self.environment.run.jobs)
            ]
        lanes: list[Lane] = [
            functools.partial(self.play_scenarios, group) for group in groups if group
        ]
        if self.environment.settings.scenario is None or self.is_own:
            lanes.insert(2 if self.is_tutor else 0, self.play_journey)
        return lanes

    @property
    def is_own(self) -> bool:
        return self.journey not in (tutor, explore)

    async def play_journey(self, app: RunningApp) -> None:
        record = Record("journey")
        async with self.environment.user(app, record) as user:
            await play(self.journey, user.student)
            if self.is_own and not record.ended_early:
                # The journey may have logged in, so the scenarios start where it ended.
                self.environment.state = await state_of(user.tab)
                self.entrance, self.chat = user.student.page.url, user.tab.chat
        self._count_stall(record)
        for name, title in _JOURNEY_STEPS.items() if self.is_tutor else ():
            for step in (step for step in record.steps if step.name == title):
                if step.status == "fail":
                    self.coverage.mark(f"journey={name}", "failed", f"the step {title!r} failed")
                elif step.status == "skip":
                    self.coverage.mark(
                        f"journey={name}", "excluded", "the diagnostic was done already"
                    )
                else:
                    self.coverage.mark(f"journey={name}", "observed", f"the step {title!r} passed")

    async def play_scenarios(self, group: list[Planned], app: RunningApp) -> None:
        app = dataclasses.replace(app, url=self.entrance or app.url)
        if self.is_tutor and (state := group[0].scenario["progress"]) != "fresh":
            await self._advance(app, state)
        for cycle, number, scenario in group:
            records = self.environment.records
            if any(record.obstacle for record in records):
                return
            unclean = sum(bool(record.failures) for record in records)
            if unclean >= _MOST_UNCLEAN or self._stalls >= _MOST_STALLS:
                self.environment.run.notice("the matrix ended early: the app fails too often")
                return
            record = Record(f"cycle{cycle + 1}-{number:02}", describe(scenario))
            async with self.environment.user(app, record, relay=True) as user:
                user.student.use_chat(self.chat)
                chinese = bool((cycle + number) % 2)
                played = ScenarioJourney(user, scenario, tutor=self.is_tutor, chinese=chinese)
                await play(played, user.student)
            self._count_stall(record)
            for axis, mark in played.marks.items():
                key = f"{axis}={scenario[axis]}"
                if (
                    axis == "progress"
                    and mark.status == "missing"
                    and not self.environment.settings.start
                ):
                    mark = Mark(
                        "excluded", "the app's progress cannot be reset; --start gives fresh data"
                    )
                if mark.status != "missing":
                    self.coverage.mark(key, *mark, cycle=cycle)

    def _count_stall(self, record: Record) -> None:
        self._stalls = self._stalls + 1 if record.aborted else 0

    async def _advance(self, app: RunningApp, state: str) -> None:
        async def advance(student: Student) -> None:
            async with student.step(f"bring the progress to {state}"):
                await student.open()
                try:
                    await tutor_api.advance(student, state)
                except tutor_api.Unreachable as reason:
                    self.coverage.mark(f"progress={state}", "excluded", str(reason))

        async with self.environment.user(app, Record(f"progress-{state}")) as user:
            await play(advance, user.student)


async def run_matrix(environment: BrowserEnvironment, journey: Journey) -> Coverage:
    matrix = _Matrix(environment, journey)
    lanes, slots = matrix.lanes(matrix.plan()), asyncio.Semaphore(environment.run.jobs)

    async def apart(lane: Lane) -> None:
        async with slots, environment.app() as app:
            await lane(app)

    if environment.settings.start and not matrix.is_own:
        try:
            async with asyncio.TaskGroup() as group:
                for lane in lanes:
                    group.create_task(apart(lane))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    else:
        # One app may have one conversation, so its scenarios take turns.
        async with environment.app() as app:
            for lane in lanes:
                await lane(app)
    if environment.settings.scenario is None:
        await run_probes(environment, matrix.coverage)
    return matrix.coverage
