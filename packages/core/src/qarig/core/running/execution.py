"""Opens a target, judges checks on it within the time limits, and sums up.

`qa` and the pytest items both go through here.
"""

import asyncio
import functools
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from qarig.core import registry
from qarig.core.documents.sections import Section
from qarig.core.errors import CannotRunError
from qarig.core.policy.model import Policy
from qarig.core.reports import events
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.folders import new_run_id
from qarig.core.reports.model import Report, Result, RunInfo, worst_of
from qarig.core.running.command_lines import command_line
from qarig.core.running.fingerprint import default_label, setup_of
from qarig.core.running.judge import Attempt, judge, resolve
from qarig.core.running.selection import available, narrow
from qarig.core.running.variables import unknown_variables
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Run, Suite

_CLEAN_UP_LIMIT = 30.0
_STALL_LIMIT = 50.0
"""Seconds from a check's timeout to the next verdict, after which the target counts as hung."""


def new_run(suite: Suite[Any, Any], settings: Section, options: RunOptions, folder: Path) -> Run:
    policy = Policy.load(options.policy) if options.policy else Policy()
    return Run(
        id=new_run_id(),
        folder=folder,
        seed=random.randrange(1 << 31) if options.seed is None else options.seed,
        policy=policy,
        sanitizer=policy.sanitizer(root=Path.cwd()),
        target=suite.describe(settings),
        notice=lambda _: None,
        jobs=options.jobs or suite.concurrency(settings),
    )


@asynccontextmanager
async def _limit(seconds: float | None, problem: str) -> AsyncIterator[asyncio.Timeout]:
    try:
        async with asyncio.timeout(None if seconds == math.inf else seconds) as timeout:
            yield timeout
    except TimeoutError:
        if not timeout.expired():
            raise
        raise CannotRunError(problem) from None


class Execution:
    def __init__(
        self,
        suite: Suite[Any, Any],
        settings: Section,
        options: RunOptions,
        listener: events.Listener,
        arguments: Sequence[str] = (),
    ) -> None:
        self.suite, self.settings, self.options, self.tell = suite, settings, options, listener
        self.available = {check.id: check for check in available(suite, settings)}
        self.checks = narrow(suite.name, list(self.available.values()), options)
        self.baseline = Baseline.load(options.baseline) if options.baseline else Baseline()
        self.run = new_run(suite, settings, options, Path())
        self.run.notice = self.notice
        self._setup = None
        if options.shard:
            whole = options.model_copy(update={"shard": None})
            ids = [check.id for check in narrow(suite.name, [*self.available.values()], whole)]
            self._setup = setup_of(self.run, settings, options, ids)
        self.words = ["qa", *(suite.command or suite.name).split(), *arguments]
        self._passes: list[dict[str, Attempt]] = []
        self.notices = list(registry.WARNINGS)
        self._started = time.monotonic()
        self._limit = self._time_left = options.time_limit or suite.time_limit(settings)
        self._opened: object = None
        self._stall: asyncio.Timeout | None = None

    @property
    def latest(self) -> dict[str, Attempt]:
        """The attempts of the current pass, by check id."""
        return self._passes[-1]

    def notice(self, text: str) -> None:
        if (safe := self.run.sanitizer.redact(text)) not in self.notices:
            self.notices.append(safe)
            self.tell(events.Notice(safe))

    @asynccontextmanager
    async def _timed(self) -> AsyncIterator[None]:
        """The run's limit counts only the time in here, and not that of other pytest items."""
        self.run.deadline = time.monotonic() + self._time_left
        problem = f"the run reached its limit of {self._limit:g} s; raise it with --time-limit"
        try:
            async with _limit(self._time_left, problem):
                yield
        finally:
            self._time_left = self.run.deadline - time.monotonic()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """The target, for one pass over the checks."""
        self._passes.append({})
        for warning in unknown_variables(self.suite, self.settings):
            self.notice(warning)
        self._time_left = self._limit
        self.run.jobs = self.options.jobs or self.suite.concurrency(self.settings)
        self.run.selected = [check.id for check in self.checks]
        seconds = self.suite.open_timeout if self._limit == math.inf else None
        problem = f"the target was not ready after {seconds or 0:g} s; --time-limit allows more"
        # Clean-up has a limit of its own, and must not be cut short by the run's.
        async with asyncio.timeout(None) as clean_up, AsyncExitStack() as stack:
            try:
                async with self._timed(), _limit(seconds, problem):
                    opening = self.suite.open(self.settings, self.run)
                    self._opened = await stack.enter_async_context(opening)
                yield
            finally:
                clean_up.reschedule(asyncio.get_running_loop().time() + _CLEAN_UP_LIMIT)

    async def judge(self, checks: Sequence[Check[Any]]) -> None:
        running: set[asyncio.Task[None]] = set()
        problem = "the target hangs: a check ran out of time, and no verdict came after it"
        async with (
            self._timed(),
            _limit(None, problem) as self._stall,
            asyncio.TaskGroup() as group,
        ):
            for check in checks:
                while len(running) >= (1 if check.alone else self.run.jobs):
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                task = group.create_task(self._judge_one(check))
                if check.alone:
                    await task
                else:
                    running.add(task)

    async def judge_all(self) -> None:
        """Each repetition has a fresh target."""
        for _ in range(self.options.repeat if self.checks else 0):
            async with self.open():
                await self.judge(self.checks)

    async def _judge_one(self, check: Check[Any]) -> None:
        self.tell(events.CheckStarted(check.id))
        call = functools.partial(self.suite.call_check, self._opened, check)
        attempt = self.latest[check.id] = await judge(check, call, self.available, self.run)
        self._watch_for_stall(attempt)
        if len(self._passes) == self.options.repeat:
            repeats = [attempts[check.id].result for attempts in self._passes]
            self.tell(events.CheckFinished(self._finisher()(worst_of(repeats))))

    def _watch_for_stall(self, attempt: Attempt) -> None:
        """Without this, a hung target would cost the whole timeout of each check."""
        assert self._stall
        if self._stall.expired() or self._limit != math.inf:
            return
        if attempt.result.judged:
            self._stall.reschedule(None)
        elif attempt.timed_out and self._stall.when() is None:
            self._stall.reschedule(asyncio.get_running_loop().time() + _STALL_LIMIT)

    def _baseline_target(self) -> str | None:
        if not self.options.baseline:
            return None
        names = filter(None, (self.options.label, default_label(self.run, self.settings)))
        return self.baseline.target_for(self.suite.name, *names)

    def _finisher(self) -> Callable[[Result], Result]:
        """What gives a result its `reproduce` and its mark from the baseline."""
        command = command_line([*self.words, "--seed", str(self.run.seed)], self.run.sanitizer)
        target = self._baseline_target()

        def finish(result: Result) -> Result:
            result = result.model_copy(update={"reproduce": f"{command} --only {result.id}"})
            return self.baseline.mark(result, self.suite.name, target)

        return finish

    def _results(self, *, partial: bool) -> list[Result]:
        passes, results = [resolve(attempts) for attempts in self._passes], []
        for check in self.checks:
            if repeats := [found[check.id] for found in passes if check.id in found]:
                results.append(worst_of(repeats))
            elif not partial:
                summary = "not run: the run ended early"
                fields = {"outcome": "inconclusive", "summary": summary, "blocked": True}
                results.append(
                    Result.model_validate({"id": check.id, "level": check.level} | fields)
                )
        return list(map(self._finisher(), results))

    def report(self, error: str | None = None, *, partial: bool = False) -> Report:
        """With `partial`, the checks that have not run are left out."""
        run, suite, options = self.run, self.suite, self.options
        known = " and ".join(map(repr, self.baseline.targets(suite.name)))
        if known and not error and not self._baseline_target():
            self.notice(f"the baseline is for {known}, and not for this target; see --label")
        info = RunInfo(
            id=run.id,
            suite=suite.name,
            target=run.sanitizer.text(run.target),
            label=options.label or default_label(run, self.settings),
            seed=run.seed,
            shard=options.shard,
            setup=self._setup,
            strict=options.strict,
            duration_ms=round((time.monotonic() - self._started) * 1000),
            notices=self.notices,
            conclusions={k: run.sanitizer.text(v) for k, v in sorted(run.conclusions.items())}
            or None,
            error=error and run.sanitizer.redact(error),
            main_job=suite.main_job,
            main_job_seen=run.main_job_seen if suite.main_job else None,
        )
        return Report(run=info, results=self._results(partial=partial))
