"""The same checks as pytest items, so that `-k`, `--lf` and xdist work."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal

from qarig.core.documents.sections import Section
from qarig.core.errors import QarigError
from qarig.core.processes.watchdog import temp_folder
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.model import Result
from qarig.core.running.config import Config
from qarig.core.running.judge import judge
from qarig.core.running.runner import new_run
from qarig.core.running.selection import select
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


class CheckWarning(UserWarning):
    """The target broke a `should`."""


class _Target:
    """Opens the target for the first item, in an event loop of its own, and keeps it."""

    def __init__(self, suite: Suite[Any, Any], settings: Section, options: RunOptions) -> None:
        self.suite, self.settings, self.options = suite, settings, options
        self.checks = select(suite, settings, options)
        self.baseline = Baseline.load(options.baseline) if options.baseline else Baseline()
        self.stack: ExitStack | None = None
        self.failure: Exception | None = None
        self.outcomes: list[str] = []

    def judge(self, check: Check[Any], request: pytest.FixtureRequest) -> Result:
        if self.stack is None:
            self.stack = ExitStack()
            request.node.parent.addfinalizer(self._close)
            try:
                self._open(self.stack)
            except Exception as error:
                self.failure = error
        if isinstance(self.failure, QarigError):
            pytest.fail(f"could not run: {self.failure}", pytrace=False)
        if self.failure:
            raise self.failure
        with self.run.sanitizer.activate():
            result: Result = self.portal.call(judge, check, self.target, self.run.sanitizer)
        self.outcomes.append(result.outcome)
        return self.baseline.mark(result, self.suite.name)

    def _open(self, stack: ExitStack) -> None:
        folder = self.options.out or stack.enter_context(temp_folder("run"))
        folder.mkdir(parents=True, exist_ok=True)
        self.run = new_run(self.suite, self.settings, self.options, folder.absolute())
        self.run.selected = [check.id for check in self.checks]
        self.run.notice = lambda text: print(self.run.sanitizer.redact(text))
        with self.run.sanitizer.activate():
            self.portal = stack.enter_context(start_blocking_portal())
            opening = self.portal.wrap_async_context_manager(
                self.suite.open(self.settings, self.run)
            )
            self.target = stack.enter_context(opening)

    def _close(self) -> None:
        stack, outcomes = self.stack, self.outcomes
        self.stack, self.failure, self.outcomes = None, None, []
        assert stack
        stack.close()
        if len(outcomes) == len(self.checks) and set(outcomes) <= {"skip", "inconclusive"}:
            pytest.fail(
                f"nothing was checked: no check of {self.suite.name} applied", pytrace=False
            )


def as_pytest(
    suite: Suite[Any, Any],
    /,
    *,
    only: Sequence[str] | str = (),
    options: RunOptions | None = None,
    **settings: Any,
) -> Callable[..., None]:
    """One parametrized test, an item per check. Assign it to a name that starts with `test_`.

    `settings` are the keys of the suite's config section. `qa.toml` is not read; `QA_*` is.
    """
    config = Config.empty()
    chosen = options.model_dump(exclude_unset=True) if options else {}
    options = config.options(chosen | ({"only": only} if only else {}))
    target = _Target(suite, config.settings(suite, settings), options)

    def test(check: Check[Any], request: pytest.FixtureRequest) -> None:
        result = target.judge(check, request)
        request.node.user_properties.append(("qarig.outcome", result.outcome))
        if result.outcome in ("skip", "inconclusive"):
            pytest.skip(f"{result.outcome}: {result.summary}")
        if result.excused:
            pytest.xfail(f"known: {result.summary}")
        if result.outcome == "warn" and not options.strict:
            warnings.warn(f"{result.id}: {result.summary}", CheckWarning, stacklevel=1)
        elif result.outcome != "pass":
            evidence = json.dumps(result.evidence, indent=2, ensure_ascii=False)
            message = f"{result.outcome}: {result.summary}\n\n{result.doc}\n\n{evidence}"
            pytest.fail(message, pytrace=False)

    pytest.mark.parametrize("check", target.checks, ids=lambda check: check.id)(test)
    return test
