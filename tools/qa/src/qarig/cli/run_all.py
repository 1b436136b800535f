"""`qa all`: every configured suite, or with no config every suite on its built-in target."""

import time
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from qarig.cli import side_by_side
from qarig.core import (
    CannotRunError,
    Report,
    RunOptions,
    Section,
    Suite,
    UsageError,
    registry,
)
from qarig.core.errors import suggest
from qarig.core.reports.files import read_report, write_report
from qarig.core.reports.folders import claim_folder, new_run_folder, new_run_id, remove_report
from qarig.core.reports.merge import merge
from qarig.core.reports.terminal import TerminalReporter, conclude, say, show_report, tally
from qarig.core.running import command as shared
from qarig.core.running.config import Config
from qarig.core.running.runner import run_suite
from qarig.core.running.selection import globs_of, matches, select

Plan = list[tuple[Suite[Any, Any], Section, RunOptions]]


def _configured(config: Config) -> list[str]:
    return [name for name in registry.known_suites() if config.table(name) is not None]


def _plan(config: Config, options: RunOptions, chosen: Sequence[str]) -> Plan:
    """Everything is validated before anything starts."""
    names = _configured(config) or list(registry.suites())
    if unknown := sorted(set(chosen) - set(names)):
        raise UsageError(f"--suite: {unknown[0]!r} is not configured; {suggest(unknown[0], names)}")
    plan: Plan = []
    unmatched = set(globs := globs_of(options))
    for name in chosen or names:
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


async def _in_turn(plan: Plan, arguments: Sequence[str], verbose: bool) -> None:
    """A user's suites may share a server or a port."""
    for suite, settings, options in plan:
        with TerminalReporter(verbose=verbose) as terminal:
            await run_suite(suite, settings, options, listener=terminal, arguments=arguments)
        say("")


async def _side_by_side(plan: Plan, arguments: Sequence[str]) -> None:
    options_of = {suite.name: options for suite, _, options in plan}

    async def run(name: str) -> None:
        options = options_of[name]
        assert options.out
        say(f"qa {name}: started", style="dim")
        module = ["qarig.cli.run_one", name, options.model_dump_json(), *arguments]
        await side_by_side.run_module(f"qa {name}", module)
        show_report(read_report(options.out))

    await side_by_side.for_each((suite for suite, _, _ in plan), run)


async def _run(work: Awaitable[None], plan: Plan, folder: Path) -> Report:
    started = time.monotonic()
    try:
        await work
    finally:
        parts = (folder / suite.name for suite, _, _ in plan)
        if reports := [read_report(part) for part in parts if (part / "report.json").exists()]:
            whole = merge(reports, folder, suite="all", partial=True)
            whole.run.duration_ms = round((time.monotonic() - started) * 1000)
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


def _flags(
    suite: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Just this suite.")
    ] = None,
) -> None:
    """Run every suite that qa.toml configures. With none, run each on its built-in target."""


def _command(context: typer.Context, own_flags: dict[str, Any], flags: dict[str, Any]) -> None:
    config, options = shared.load_options(flags)
    plan = _plan(config, options, own_flags["suite"] or ())
    if flags.get("list_checks"):
        for suite, settings, own in plan:
            say(f"{suite.name}:", style="bold")
            shared.list_checks(suite, settings, own)
        return
    folder = options.out or new_run_folder(Path.cwd() / ".qa" / "runs", new_run_id())
    arguments = shared.typed_arguments(context, shared.target_flags(flags))
    with claim_folder(folder) as folder:
        plan = [(s, t, o.model_copy(update={"out": folder / s.name})) for s, t, o in plan]
        for suite, _, _ in plan:
            remove_report(folder / suite.name)
        if _configured(config) or options.jobs == 1 or len(plan) == 1 or "verbose" in flags:
            work = _in_turn(plan, arguments, "verbose" in flags)
        else:
            work = _side_by_side(plan, arguments)
        report = shared.run_until_signal(_run(work, plan, folder))
    conclude(report)
    raise typer.Exit(report.exit_status)


command = shared.with_shared_flags(_flags, _command)
