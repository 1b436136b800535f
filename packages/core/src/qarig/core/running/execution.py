"""Opens a target, judges checks on it within the time limits, and sums up.

`qa` and the pytest items both go through here.
"""

import asyncio
import os
import random
import re
import shlex
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qarig.core import registry
from qarig.core.documents.sections import Section
from qarig.core.errors import CannotRunError
from qarig.core.policy.model import Policy
from qarig.core.reports import events
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.folders import new_run_id
from qarig.core.reports.model import SEVERITY, Report, Result, RunInfo
from qarig.core.running.judge import judge
from qarig.core.running.selection import available, narrow
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Run, Suite

_CLEAN_UP_LIMIT = 30.0
_PRIVATE_PATH = re.compile(r"""(?<![^\s='"])/(?:home|Users|root|tmp|var|private)/[^\s'"]+""")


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
        jobs=suite.concurrency(settings),
    )


def _portable(argument: str) -> str:
    """Redaction would break a command's absolute paths, so they become relative first."""

    def shorten(match: re.Match[str]) -> str:
        path, home = Path(match[0]), Path.home()
        if path.is_relative_to(home) and not Path.cwd().is_relative_to(home):
            return f"~/{path.relative_to(home)}"
        relative = os.path.relpath(path)
        return relative if relative.startswith("..") else f"./{relative}"

    return _PRIVATE_PATH.sub(shorten, argument)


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
        self.words = ["qa", *(suite.command or suite.name).split(), *map(_portable, arguments)]
        self.attempts: dict[str, list[Result]] = defaultdict(list)
        self.notices = list(registry.WARNINGS)
        self._started = time.monotonic()
        self._limit = self._time_left = options.time_limit or suite.time_limit(settings)
        self._opened: object = None

    def notice(self, text: str) -> None:
        if (safe := self.run.sanitizer.redact(text)) not in self.notices:
            self.notices.append(safe)
            self.tell(events.Notice(safe))

    @asynccontextmanager
    async def _timed(self) -> AsyncIterator[None]:
        """The run's limit counts only the time in here, and not that of other pytest items."""
        self.run.deadline = time.monotonic() + self._time_left
        try:
            async with asyncio.timeout(self._time_left) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise CannotRunError(
                f"the run reached its limit of {self._limit:g} s; raise it with --time-limit"
            ) from None
        finally:
            self._time_left = self.run.deadline - time.monotonic()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """The target, for one pass over the checks."""
        self._time_left = self._limit
        self.run.selected = [check.id for check in self.checks]
        # Clean-up has a limit of its own, and must not be cut short by the run's.
        async with asyncio.timeout(None) as clean_up, AsyncExitStack() as stack:
            try:
                async with self._timed():
                    opening = self.suite.open(self.settings, self.run)
                    self._opened = await stack.enter_async_context(opening)
                yield
            finally:
                clean_up.reschedule(asyncio.get_running_loop().time() + _CLEAN_UP_LIMIT)

    async def judge(self, checks: Sequence[Check[Any]]) -> None:
        running: set[asyncio.Task[None]] = set()
        async with self._timed(), asyncio.TaskGroup() as group:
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
        call = partial(self.suite.call_check, self._opened, check)
        result = await judge(check, call, self.available, self.run.sanitizer)
        self.attempts[check.id].append(result)
        if len(self.attempts[check.id]) == self.options.repeat:
            self.tell(events.CheckFinished(self.result(check)))

    def result(self, check: Check[Any]) -> Result:
        attempts = self.attempts[check.id] or [
            Result(
                id=check.id,
                level=check.level,
                outcome="inconclusive",
                summary="not run: the run ended early",
            )
        ]
        outcomes = [attempt.outcome for attempt in attempts]
        command = shlex.join([*self.words, "--seed", str(self.run.seed), "--only", check.id])
        worst = max(attempts, key=lambda attempt: SEVERITY[attempt.outcome]).model_copy(
            update={
                "reproduce": self.run.sanitizer.redact(command),
                "outcomes": outcomes if len(outcomes) > 1 else None,
            }
        )
        return self.baseline.mark(worst, self.suite.name)

    def report(self, error: str | None = None) -> Report:
        sanitizer = self.run.sanitizer
        info = RunInfo(
            id=self.run.id,
            suite=self.suite.name,
            target=sanitizer.text(self.run.target),
            seed=self.run.seed,
            shard=self.options.shard,
            strict=self.options.strict,
            duration_ms=round((time.monotonic() - self._started) * 1000),
            notices=self.notices,
            error=error and sanitizer.redact(error),
        )
        return Report(run=info, results=[self.result(check) for check in self.checks])
