"""The same checks as pytest items, so that `-k`, `--lf` and xdist work."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal

from qarig.core.errors import QarigError
from qarig.core.processes.watchdog import temp_folder
from qarig.core.reports import events
from qarig.core.reports.model import Result
from qarig.core.running.config import Config
from qarig.core.running.execution import Execution
from qarig.core.running.selection import select
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


class CheckWarning(UserWarning):
    """The target broke a `should`."""


def _print_notice(event: events.Event) -> None:
    if isinstance(event, events.Notice):
        print(event.text)


class _SharedRun:
    """One execution for the items of a module, in an event loop of its own."""

    def __init__(self, execution: Execution) -> None:
        self.execution, self.stack = execution, ExitStack()
        self.failure: Exception | None = None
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

    def result(self, check: Check[Any]) -> Result:
        if not self.failure and self.execution.options.repeat == 1:
            self.execution.attempts[check.id].clear()
            self._attempt(self.portal.call, self.execution.judge, [check])
        if isinstance(self.failure, QarigError):
            pytest.fail(f"could not run: {self.failure}", pytrace=False)
        if self.failure:
            raise self.failure
        return self.execution.result(check)

    def close(self) -> None:
        self.stack.close()
        execution = self.execution
        results = [execution.attempts[check.id] for check in execution.checks]
        if all(r and r[0].outcome in ("skip", "inconclusive") for r in results):
            name = execution.suite.name
            pytest.fail(f"nothing was checked: no check of {name} applied", pytrace=False)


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
    section = config.settings(suite, settings)
    new_execution = partial(Execution, suite, section, options, _print_notice)
    shared: list[_SharedRun] = []

    def test(check: Check[Any], request: pytest.FixtureRequest) -> None:
        if not shared:
            shared.append(_SharedRun(new_execution()))
            request.node.parent.addfinalizer(lambda: shared.pop().close())
        result = shared[0].result(check)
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

    checks = select(suite, section, options)
    pytest.mark.parametrize("check", checks, ids=lambda check: check.id)(test)
    return test
