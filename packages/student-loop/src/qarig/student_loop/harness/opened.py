"""A run between its start and its end: the journey is played when a check first needs it."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from qarig.core import CannotRunError, QarigError
from qarig.student_loop.browser.storage import state_of
from qarig.student_loop.harness.findings import UNTRUSTED
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.harness.launch import BrowserEnvironment
from qarig.student_loop.harness.matrix.running import run_matrix
from qarig.student_loop.harness.monkey import run_monkey
from qarig.student_loop.harness.sessions import Sessions
from qarig.student_loop.harness.shared_app import SharedApp
from qarig.student_loop.journeys.playing import play
from qarig.student_loop.journeys.student import Journey
from qarig.student_loop.record import Record

_KEPT_FOR_CHECKS = 4.0
_NO_MODEL = "If the app has no model, set uses_model = false under [loop]."


class OpenedLoop:
    """Without a journey, the monkey plays."""

    def __init__(self, environment: BrowserEnvironment, journey: Journey | None) -> None:
        self.environment, self._journey = environment, journey
        self._app = SharedApp(environment)
        self.sessions = Sessions(environment, self._app)
        self.error: QarigError | None = None
        """Why the journey could not be played to its end."""
        self._playing: asyncio.Task[LoopHarness] | None = None
        self._recording: asyncio.Task[LoopHarness] | None = None

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.environment.started())
            stack.callback(self._write_steps)
            stack.push_async_callback(self._app.aclose)
            stack.push_async_callback(self._cancel)
            if not self.environment.settings.uses_matrix:
                async with self._app.use():
                    pass
            await self.environment.browser()
            yield

    @property
    def has_journey_begun(self) -> bool:
        return self._recording is not None

    async def recorded(self) -> LoopHarness:
        """What the journey saw, also if it was cut off."""
        self._recording = self._recording or asyncio.create_task(self._record())
        return await asyncio.shield(self._recording)

    async def _cancel(self) -> None:
        tasks = [task for task in (self._recording, self._playing) if task]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, self.sessions.aclose(), return_exceptions=True)

    async def _play(self) -> LoopHarness:
        environment = self.environment
        if self._journey is None:
            return LoopHarness(await run_monkey(environment, self._app))
        if environment.settings.uses_matrix:
            coverage = await run_matrix(environment, self._journey)
            return LoopHarness(environment.records, coverage)
        record = Record("journey")
        async with self._app.use() as app, environment.user(app, record) as user:
            await play(self._journey, user.student)
            if record.entrance and not user.tab.hung:
                # The journey has come to the chat by steps of its own, and may have logged in.
                environment.state = await state_of(user.tab)
            self.sessions.follow(record, user.tab.chat)
        return LoopHarness([record])

    async def _record(self) -> LoopHarness:
        """The checks get the last of the run's time."""
        environment, run = self.environment, self.environment.run
        playing = self._playing = asyncio.create_task(self._play())
        left = run.deadline - time.monotonic()
        kept = min(_KEPT_FOR_CHECKS, left / 10)
        await asyncio.wait([playing], timeout=None if left == math.inf else left - kept)
        if not playing.done():
            playing.cancel()
            await asyncio.wait([playing], timeout=kept / 4)
            self.error = CannotRunError(
                "the run reached its time limit during the journey; raise it with --time-limit"
            )
        elif isinstance(error := playing.exception(), QarigError):
            self.error = error
        if self.error:
            harness = LoopHarness(list(environment.records), unfinished=str(self.error))
        else:
            harness = replace(played := playing.result(), model_unused=self._advice(played))
        if harness.saw_main_job:
            run.saw_main_job()
        return harness

    def _advice(self, harness: LoopHarness) -> str | None:
        """What to do, if the app should have asked the fake model and never did."""
        environment = self.environment
        if not (environment.settings.uses_model and (model := environment.unused_model)):
            return None
        advice = model.no_request_message(_NO_MODEL)
        if any(record.expects_model for record in harness.records):
            return advice
        if any(record.replies for record in harness.records):
            environment.run.notice(advice)
        return None

    def _write_steps(self) -> None:
        """Also after Ctrl-C or the run's limit, when no check gets to tell."""
        run, records = self.environment.run, self.environment.records
        visits = [
            {
                "name": record.name,
                "scenario": record.scenario,
                "steps": [step.as_evidence() for step in record.steps],
                "problems": [f"{problem.check}: {problem}" for problem in record.problems],
            }
            for record in records
        ]
        data = {"schema": "qarig.steps/1", "caution": UNTRUSTED, "visits": visits}
        safe = run.sanitizer.value(data, cut=False)
        run.write("steps.json", json.dumps(safe, indent=1, ensure_ascii=False) + "\n")
        for record in records:
            for notice in record.notices:
                run.notice(notice)
