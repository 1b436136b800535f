"""Runs a whole suite, and always ends with a report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError
from qarig.core.processes.watchdog import temp_folder
from qarig.core.reports import events
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import claim_folder, new_run_folder
from qarig.core.reports.model import Report
from qarig.core.running.execution import Execution
from qarig.core.running.judge import explain
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


async def _execute(execution: Execution) -> Report:
    run = execution.run

    def finish(error: str | None) -> Report:
        report = write_report(execution.report(error), run.folder, run.sanitizer)
        execution.tell(events.RunFinished(report))
        return report

    target = run.sanitizer.text(run.target)
    execution.tell(events.RunStarted(execution.suite.name, target, len(execution.checks)))
    try:
        await execution.judge_all()
    except UsageError:
        raise
    except Exception as error:
        summary, evidence = explain(error)
        if evidence:
            run.write("traceback.txt", str(evidence["traceback"]))
        return finish(summary)
    except BaseException:
        finish("the run was interrupted")
        raise
    return finish(None)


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
    with ExitStack() as stack:
        folder = options.out and stack.enter_context(claim_folder(options.out))
        execution = Execution(suite, settings or suite.settings(), options, listener, arguments)
        run = execution.run
        if not folder and keep:
            folder = new_run_folder(Path.cwd() / ".qa" / "runs", run.id)
        run.folder = folder or stack.enter_context(temp_folder("run"))
        with run.sanitizer.activate():
            return await _execute(execution)
