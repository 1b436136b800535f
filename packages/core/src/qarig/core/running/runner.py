"""Executes a suite's checks with time limits, and always ends with a report."""

import asyncio
import os
import random
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.errors import CannotRunError, UsageError
from qarig.core.policy.model import Policy
from qarig.core.processes.watchdog import temp_folder
from qarig.core.reports import events
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_folder, new_run_id
from qarig.core.reports.model import SEVERITY, Report, Result, RunInfo
from qarig.core.running.judge import explain, judge
from qarig.core.running.selection import select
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


class _Execution:
    def __init__(
        self,
        suite: Suite[Any, Any],
        settings: Section,
        options: RunOptions,
        listener: events.Listener,
        arguments: Sequence[str],
    ) -> None:
        self.suite, self.settings, self.options, self.tell = suite, settings, options, listener
        self.checks = select(suite, settings, options)
        self.baseline = Baseline.load(options.baseline) if options.baseline else Baseline()
        self.run = new_run(suite, settings, options, Path())
        self.run.notice = self.notice
        self.run.selected = [check.id for check in self.checks]
        self.words = ["qa", *(suite.command or suite.name).split(), *map(_portable, arguments)]
        self.attempts: dict[str, list[Result]] = defaultdict(list)
        self.notices: list[str] = []
        self.started = time.monotonic()

    def notice(self, text: str) -> None:
        if (safe := self.run.sanitizer.redact(text)) not in self.notices:
            self.notices.append(safe)
            self.tell(events.Notice(safe))

    async def one_pass(self) -> None:
        limit = self.options.time_limit or self.suite.time_limit(self.settings)
        self.run.deadline = time.monotonic() + limit
        # Clean-up has a limit of its own, and must not be cut short by the run's.
        async with asyncio.timeout(None) as clean_up, AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(limit) as deadline:
                    opening = self.suite.open(self.settings, self.run)
                    await self.run_checks(await stack.enter_async_context(opening))
            except TimeoutError:
                if not deadline.expired():
                    raise
                raise CannotRunError(
                    f"the run reached its limit of {limit:g} s; raise it with --time-limit"
                ) from None
            finally:
                clean_up.reschedule(asyncio.get_running_loop().time() + _CLEAN_UP_LIMIT)

    async def run_checks(self, target: object) -> None:
        width = self.suite.concurrency(self.settings)
        running: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            for check in self.checks:
                while len(running) >= (1 if check.alone else width):
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                task = group.create_task(self.run_check(check, target))
                if check.alone:
                    await task
                else:
                    running.add(task)

    async def run_check(self, check: Check[Any], target: object) -> None:
        self.tell(events.CheckStarted(check.id))
        self.attempts[check.id].append(await judge(check, target, self.run.sanitizer))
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

    def finish(self, error: str | None) -> Report:
        sanitizer = self.run.sanitizer
        info = RunInfo(
            id=self.run.id,
            suite=self.suite.name,
            target=sanitizer.text(self.run.target),
            seed=self.run.seed,
            shard=self.options.shard,
            strict=self.options.strict,
            duration_ms=round((time.monotonic() - self.started) * 1000),
            notices=self.notices,
            error=error and sanitizer.redact(error),
        )
        report = Report(run=info, results=[self.result(check) for check in self.checks])
        report = write_report(report, self.run.folder, sanitizer)
        self.tell(events.RunFinished(report))
        return report

    async def execute(self) -> Report:
        total, target = len(self.checks), self.run.sanitizer.text(self.run.target)
        self.tell(events.RunStarted(self.suite.name, target, total))
        try:
            for _ in range(self.options.repeat if total else 0):
                await self.one_pass()
        except UsageError:
            raise
        except Exception as error:
            summary, evidence = explain(error)
            if evidence:
                self.run.write("traceback.txt", str(evidence["traceback"]))
            return self.finish(summary)
        except BaseException:
            self.finish("the run was interrupted")
            raise
        return self.finish(None)


async def run_suite(
    suite: Suite[Any, Any],
    settings: Section | None = None,
    options: RunOptions | None = None,
    *,
    listener: events.Listener = lambda _: None,
    arguments: Sequence[str] = (),
    keep: bool = True,
) -> Report:
    """Run a suite and write its reports, also when it is cancelled.

    `arguments` name the target on the command line, for each result's `reproduce`. With `keep`
    false and no `out`, the run's folder is temporary. Raises `UsageError`; a target that cannot
    be started is in `report.run.error`.
    """
    options = options or RunOptions()
    execution = _Execution(suite, settings or suite.settings(), options, listener, arguments)
    run = execution.run
    with ExitStack() as stack, run.sanitizer.activate():
        if options.out:
            run.folder = options.out.absolute()
            try:
                run.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(f"cannot write to {options.out}: {error.strerror}") from None
        elif keep:
            run.folder = new_run_folder(Path.cwd() / ".qa" / "runs", run.id)
        else:
            run.folder = stack.enter_context(temp_folder("run"))
        return await execution.execute()
