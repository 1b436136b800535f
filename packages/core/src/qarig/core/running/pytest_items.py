"""The same checks as pytest items, so that `-k`, `--lf` and xdist work."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal

from qarig.core import registry
from qarig.core.errors import QarigError
from qarig.core.processes.watchdog import temp_folder
from qarig.core.reports import events
from qarig.core.reports.model import Result
from qarig.core.reports.text import printable
from qarig.core.running.config import Config
from qarig.core.running.execution import Execution
from qarig.core.running.selection import select
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


class CheckWarning(UserWarning):
    """The target broke a `should`, or a plugin has a misspelled hook."""


def _print_notice(event: events.Event) -> None:
    if isinstance(event, events.Notice):
        print(printable(event.text))


class _SharedRun:
    """One execution for the items of a module, in an event loop of its own."""

    def __init__(self, execution: Execution) -> None:
        self.execution, self.stack = execution, ExitStack()
        self.failure: Exception | None = None
        self.item_failed = False
        self.reported: set[str] = set()
        self.portal = self.stack.enter_context(start_blocking_portal())
        folder = execution.options.out or self.stack.enter_context(temp_folder("run"))
        folder.mkdir(parents=True, exist_ok=True)
        execution.run.folder = folder.absolute()
        if execution.options.repeat > 1:
            # Each repetition needs a fresh target, so all are made before the first item ends.
            self._attempt(self.portal.call, execution.judge_all)
        else:
            opening = self.portal.wrap_async_context_manager(execution.open())
            self._attempt(self.stack.enter_context, opening)

    def _attempt(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            with self.execution.run.sanitizer.activate():
                function(*arguments)
        except Exception as error:
            self.failure = error

    def _judge(self, check_id: str | None) -> None:
        """Judge a selected check once, and then the check that it names as its cause."""
        execution = self.execution
        if check_id and check_id in execution.run.selected and check_id not in execution.latest:
            if not self.failure:
                self._attempt(self.portal.call, execution.judge, [execution.available[check_id]])
            if attempt := execution.latest.get(check_id):
                self._judge(attempt.result.blocked_by)

    def _raise_failure(self) -> None:
        if isinstance(self.failure, QarigError):
            pytest.fail(printable(f"could not run: {self.failure}"), pytrace=False)
        if self.failure:
            raise self.failure

    def conclude(self, check: Check[Any], item: pytest.Item) -> None:
        """End the item as its check ended."""
        if check.id in self.reported and self.execution.options.repeat == 1:
            self.execution.latest.pop(check.id, None)  # pytest runs the item again
        self.reported.add(check.id)
        self._judge(check.id)
        report = self.execution.report(partial=True)
        result = next((result for result in report.results if result.id == check.id), None)
        fails = result in (*report.failures, *report.unjudged)
        self.item_failed |= fails or bool(self.failure)
        if not fails:
            self._raise_failure()
        assert result
        item.user_properties.append(("qarig.outcome", result.outcome))
        _end_item(result, fails)

    def close(self, session: pytest.Session) -> None:
        """Fail if the run as a whole cannot pass, though none of its items failed."""
        execution = self.execution
        decided = self.item_failed or session.shouldstop or session.exitstatus
        # What this xdist worker lacks may be in the items of another, so it looks there too.
        for check in () if decided else execution.checks:
            if self.failure or not execution.report(partial=True).run_problem:
                break
            self._judge(check.id)
        self._attempt(self.stack.close)
        if not decided:
            self._raise_failure()
            if problem := execution.report(partial=True).run_problem:
                pytest.fail(f"qa {execution.suite.name}: {problem}", pytrace=False)


def _end_item(result: Result, fails: bool) -> None:
    line = printable(f"{result.outcome}: {result.summary}")
    if fails:
        evidence = json.dumps(result.evidence, indent=2, ensure_ascii=False)
        lost = "It passed in the baseline." if result.baseline == "lost" else ""
        details = [line, lost, result.doc, evidence if result.evidence else "", result.curl]
        pytest.fail(printable("\n\n".join(filter(None, details))), pytrace=False)
    if result.excused:
        pytest.xfail(printable(f"known: {result.summary}"))
    if result.outcome == "warn":
        warnings.warn(printable(f"{result.id}: {result.summary}"), CheckWarning, stacklevel=1)
    elif result.outcome != "pass":
        pytest.skip(line)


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
    run_options = config.options(chosen | ({"only": only} if only else {}))
    section = config.settings(suite, settings)
    checks = select(suite, section, run_options)
    for text in registry.WARNINGS:
        warnings.warn(text, CheckWarning, stacklevel=2)
    shared: list[_SharedRun] = []

    def start(session: pytest.Session) -> _SharedRun:
        execution = Execution(suite, section, run_options, _print_notice)
        items: list[Any] = [i for i in session.items if getattr(i, "function", None) is test]
        kept = {item.callspec.params["check"].id for item in items}
        execution.checks = [check for check in execution.checks if check.id in kept]
        return _SharedRun(execution)

    def test(check: Check[Any], request: pytest.FixtureRequest) -> None:
        if not shared:
            shared.append(start(request.session))
            request.node.parent.addfinalizer(lambda: shared.pop().close(request.session))
        shared[0].conclude(check, request.node)

    pytest.mark.parametrize("check", checks, ids=lambda check: check.id)(test)
    return test
