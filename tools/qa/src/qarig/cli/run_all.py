"""`qa all`: every configured suite, or with no config every suite on its built-in target."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from qarig.core import CannotRunError, Report, RunOptions, Section, Suite, UsageError, registry
from qarig.core.reports.files import read_report, write_report
from qarig.core.reports.folders import claim_folder, new_run_folder, new_run_id, remove_report
from qarig.core.reports.merge import merge
from qarig.core.reports.terminal import TerminalReporter, conclude, say, tally
from qarig.core.running import command as shared
from qarig.core.running.config import Config
from qarig.core.running.runner import run_suite
from qarig.core.running.selection import globs_of, matches, select

Plan = list[tuple[Suite[Any, Any], Section, RunOptions]]


def _plan(config: Config, options: RunOptions) -> Plan:
    """Everything is validated before anything starts."""
    configured = [name for name in registry.known_suites() if config.table(name) is not None]
    plan: Plan = []
    unmatched = set(globs := globs_of(options))
    for name in configured or registry.suites():
        suite = registry.load_suite(name)
        settings = config.settings(suite, {})
        ids = [check.id for check in select(suite, settings, RunOptions())]
        own = tuple(glob for glob in globs if any(matches(check_id, glob) for check_id in ids))
        unmatched -= set(own)
        if own or not globs:
            plan.append((suite, settings, options.model_copy(update={"only": own})))
    if unmatched:
        raise UsageError(f"no check of any suite matches {min(unmatched)!r}; see --list")
    if not plan:
        raise CannotRunError(f"no suite is installed; {registry.install_line()}")
    return plan


async def _run(plan: Plan, folder: Path, arguments: Sequence[str], verbose: bool) -> Report:
    reports: list[Report] = []
    for suite, _, _ in plan:
        remove_report(folder / suite.name)
    try:
        for suite, settings, options in plan:
            out = folder / suite.name
            with TerminalReporter(verbose=verbose) as terminal:
                try:
                    own = options.model_copy(update={"out": out})
                    await run_suite(suite, settings, own, listener=terminal, arguments=arguments)
                finally:
                    reports += [read_report(out)] if (out / "report.json").exists() else []
            say("")
    finally:
        if reports:
            whole = merge(reports, folder, suite="all", partial=True)
            if len(reports) < len(plan):
                whole.run.error = whole.run.error or "the run was interrupted"
            if registry.BROKEN:
                whole.run.error = (
                    whole.run.error or f"the plugin {min(registry.BROKEN)!r} is broken"
                )
            whole = write_report(whole, folder)
    for report in reports:
        say(f"{report.run.suite:>12}  {report.verdict}: {tally(report)}")
    return whole


def _flags() -> None:
    """Run every suite that qa.toml configures. With none, run each on its built-in target."""


def _command(context: typer.Context, _: dict[str, Any], flags: dict[str, Any]) -> None:
    config, options = shared.load_options(flags)
    plan = _plan(config, options)
    if flags.get("list_checks"):
        for suite, settings, own in plan:
            say(f"{suite.name}:", style="bold")
            shared.list_checks(suite, settings, own)
        return
    folder = options.out or new_run_folder(Path.cwd() / ".qa" / "runs", new_run_id())
    arguments = shared.typed_arguments(context, shared.target_flags(flags))
    with claim_folder(folder) as folder:
        report = shared.run_until_signal(_run(plan, folder, arguments, "verbose" in flags))
    conclude(report)
    raise typer.Exit(report.exit_status)


command = shared.with_shared_flags(_flags, _command)
