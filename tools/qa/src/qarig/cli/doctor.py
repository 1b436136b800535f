"""`qa doctor`: what is installed, what is missing, and how to fix it."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from typing import Literal

import typer

from qarig.cli.packages import COMMAND_PACKAGES
from qarig.core import QarigError, find_program, references, registry
from qarig.core.policy.model import Policy
from qarig.core.processes.programs import PROGRAMS
from qarig.core.reports.terminal import say
from qarig.core.running.config import Config

Line = tuple[Literal["ok", "absent", "PROBLEM"], str]
_STYLES = {"ok": "", "absent": "yellow", "PROBLEM": "bold red"}


def _packages() -> Iterator[Line]:
    ours = {d.name: d.version for d in distributions() if (d.name or "").startswith("qarig")}
    yield "ok", f"Python {platform.python_version()} on {platform.system()}"
    yield from (("ok", f"{name} {version}") for name, version in sorted(ours.items()))
    folders = {folder for needed in COMMAND_PACKAGES.values() for folder in needed}
    members = sorted({f"qarig-{name}" for name in (*folders, "core", "cli", "reference")} & {*ours})
    if "qarig" in ours and members:
        fix = f"pip uninstall qarig {' '.join(members)}, then install only one of the two kinds"
        yield "PROBLEM", f"the bundle qarig and single packages own the same files; run: {fix}"


def _plugins() -> Iterator[Line]:
    commands = registry.commands()
    for name, folders in sorted(COMMAND_PACKAGES.items()):
        if name not in commands:
            yield "absent", f"`qa {name}`; {registry.install_line(*folders)}"
    for name, command in sorted(commands.items()):
        try:
            references.load(command.reference)
        except QarigError as error:
            yield "PROBLEM", f"`qa {name}`: {error}"
    yield from (("PROBLEM", f"the plugin {n!r}: {why}") for n, why in registry.BROKEN.items())


def _programs() -> Iterator[Line]:
    needed: set[str] = set()
    for suite in registry.suites():
        with suppress(QarigError):  # its command was reported
            needed.update(registry.load_suite(suite).needs)
    for name, program in PROGRAMS.items():
        try:
            yield "ok", f"{program.title} at {find_program(name)}"
        except QarigError as error:
            yield "PROBLEM" if name in needed else "absent", str(error)


def _config() -> Iterator[Line]:
    try:
        config = Config.load()
        if policy := config.options({}).policy:
            Policy.load(policy)
        for name in registry.known_suites():
            if config.table(name) is not None:
                config.settings(registry.load_suite(name), {})
    except QarigError as error:
        yield "PROBLEM", str(error)
    else:
        found = config.document
        yield ("ok", f"config in {found.path}") if found else ("absent", "qa.toml; try `qa init`")


def command() -> None:
    """Show what is installed and what is missing. Exits 3 if something installed cannot work."""
    lines = [*_packages(), *_plugins(), *_programs(), *_config()]
    for state, text in lines:
        say(f"{state:>8}  {text}", style=_STYLES[state])
    raise typer.Exit(3 if any(state == "PROBLEM" for state, _ in lines) else 0)
