"""Gives each check that uses the chat by itself a browser context, and a verdict."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from qarig.core import Blocked, Inconclusive, Observed, Skip
from qarig.core.waiting import cancel_all
from qarig.student_loop.actions.session import PATIENCE, Session
from qarig.student_loop.actions.upstream import Upstream
from qarig.student_loop.harness.findings import finding, step_evidence
from qarig.student_loop.harness.launch import BrowserEnvironment, BrowserUser, RunningApp
from qarig.student_loop.harness.shared_app import SharedApp
from qarig.student_loop.record import TRAFFIC_CHECKS, Record, StepFailed
from qarig.student_loop.settings import ChatSettings

_LONGEST_RETRY_AFTER = 65.0
_SURVEY = "survey"


@dataclass(frozen=True)
class Traits:
    """What three plain turns and a second visitor have shown of the app."""

    habits: Sequence[str] = ()
    """The faults of its every prompt, which one check reports and the others overlook."""
    takes_many: bool = False
    """It keeps visitors apart, and answers one while another waits."""


class RateLimited(Blocked):
    def __init__(self, seconds: float) -> None:
        super().__init__("the app answered 429, also after a wait; raise its rate limit")
        self.seconds = min(seconds, _LONGEST_RETRY_AFTER)


class Stage:
    """What one check has to itself: the app, the model's side, and its visits."""

    def __init__(self, sessions: "Sessions", app: RunningApp, rule: str, traits: Traits) -> None:
        self._sessions, self._app, self._rule, self._traits = sessions, app, rule, traits
        self.upstream = Upstream(app.model if sessions.environment.settings.uses_model else None)
        self.is_logged_in = sessions.environment.state is not None
        self.records: list[Record] = []
        self.retry_after: float | None = None
        self.found_no_way_in = False

    @contextlib.asynccontextmanager
    async def session(
        self,
        name: str,
        *,
        origins: Sequence[str] = (),
        any_model: bool = False,
        relay: bool = False,
    ) -> AsyncIterator[Session]:
        """A new browser profile at the chat, for one step of this name. It may reach `origins`.

        Unless it works with `any_model`, it is skipped at once where a model may cost money.
        With `relay`, its traffic goes through the proxy, which can then break it.
        """
        if not any_model:
            self.upstream.require_model()
        app = dataclasses.replace(self._app, origins=(*self._app.origins, *origins))
        self.records.append(record := Record(self._rule.replace(".", "-"), ignored=TRAFFIC_CHECKS))
        skip = None
        async with self._sessions.environment.user(app, record, relay=relay) as user:
            try:
                async with user.student.step(name):
                    try:
                        yield await self._enter(user)
                    except Skip as reason:
                        skip, record.steps[-1].status = reason, "skip"
            finally:
                self.retry_after = user.tab.traffic.retry_after or self.retry_after
        if skip:
            raise skip

    async def _enter(self, user: BrowserUser) -> Session:
        user.tab.had_box = self._rule != _SURVEY
        user.student.use_chat(self._sessions.chat)
        try:
            await user.student.open(self._sessions.entrance)
            await user.student.find_chat()
        except StepFailed:
            self.found_no_way_in = True
            raise
        return Session(user.tab, user.chat, self.upstream, self._rule, self._traits.habits)

    def verify(self) -> None:
        """Raise what the visits have found."""
        found = [(record, problem) for record in self.records for problem in record.failures]
        if found and self.retry_after is not None:
            raise RateLimited(self.retry_after)
        if own := [(record, problem) for record, problem in found if problem.check == self._rule]:
            raise finding(own)
        if found:
            raise Inconclusive.blocked_by(str(found[0][1].check), finding(found[:1]))
        if any(record.obstacle for record in self.records):
            raise Blocked("no chat was found")


class Sessions:
    def __init__(self, environment: BrowserEnvironment, app: SharedApp) -> None:
        self.environment, self._app = environment, app
        self.entrance, self.chat = "", ChatSettings()
        self._survey: asyncio.Task[Traits] | None = None

    def follow(self, record: Record, chat: ChatSettings) -> None:
        """Start where a journey began to explore. The port may change with a restart."""
        parts = urlsplit(record.entrance or "")
        self.entrance, self.chat = parts._replace(scheme="", netloc="").geturl(), chat

    async def aclose(self) -> None:
        if self._survey:
            await cancel_all(self._survey)

    async def play(
        self,
        rule: str,
        scenario: Callable[[Stage], Awaitable[Observed | None]],
        *,
        alone: bool,
        company: bool,
    ) -> Observed | None:
        """`company` says whether other checks would like to run beside this one."""
        self._survey = self._survey or asyncio.create_task(self._take_survey(company))
        traits = await asyncio.shield(self._survey)
        alone = alone or not traits.takes_many
        try:
            return await self._attempt(rule, scenario, traits, alone=alone)
        except RateLimited as limit:
            async with self._app.use():
                await asyncio.sleep(limit.seconds)  # as the app has asked
        except Exception as verdict:
            # What another check did to the app must not be put down to this one.
            disturbed = isinstance(verdict, Blocked) or not await self._app.is_up()
            if alone or isinstance(verdict, Skip) or not disturbed:
                raise
        return await self._attempt(rule, scenario, traits, alone=True)

    async def _attempt(
        self,
        rule: str,
        scenario: Callable[[Stage], Awaitable[Observed | None]],
        traits: Traits,
        *,
        alone: bool,
    ) -> Observed | None:
        async with self._app.use(alone=alone) as app:
            stage, seen = Stage(self, app, rule, traits), None
            try:
                seen = await scenario(stage)
            except (StepFailed, Skip):
                lost_reply = any(record.lost_reply for record in stage.records)
                self._app.is_spoiled |= lost_reply or stage.found_no_way_in
                stage.verify()
                raise
            finally:
                stage.upstream.close()
                if any(record.answered for record in stage.records):
                    self.environment.run.saw_main_job()
            stage.verify()
        steps = step_evidence([step for record in stage.records for step in record.steps])
        return Observed(seen.summary if seen else "", **steps)

    async def _take_survey(self, company: bool) -> Traits:
        traits = Traits()

        async def survey(stage: Stage) -> None:
            nonlocal traits
            async with stage.session("ask three questions", any_model=True) as first:
                if not stage.upstream.model:
                    await first.ask()
                    return
                habits = []
                for _ in range(3):
                    await first.send(turn := stage.upstream.new_turn())
                    await first.finish(turn, judge_prompt=False)
                    habits += first.prompt_faults(turn)
                apart = company and await _takes_many(stage, first)
                traits = Traits(habits, apart)

        await self._attempt(_SURVEY, survey, traits, alone=True)
        return traits


async def _takes_many(stage: Stage, first: Session) -> bool:
    if first.tab.traffic.posts_forms:
        return False
    async with stage.session("ask beside another visitor") as second:
        await second.settle()
        if stage.upstream.prefix in second.tab.last.text:
            return False
        gate = await first.start(held := stage.upstream.new_turn(), midway=False)
        gate_opener = asyncio.get_running_loop().call_later(PATIENCE * 2, gate.release)
        await second.send(turn := stage.upstream.new_turn())
        is_served = await second.wait(lambda: second.shows(turn.closing)) and bool(gate.held)
        gate_opener.cancel()
        gate.release()
        await first.wait(lambda: stage.upstream.is_over(held))
        seen = " ".join([second.tab.last.text, *(request.prompt for request in turn.requests)])
        return is_served and not any(earlier.tag in seen for earlier in first.history.turns)
