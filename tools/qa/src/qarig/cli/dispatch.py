"""Finds commands through the plugins, and imports only the one that is run."""

import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from qarig.cli.packages import COMMAND_PACKAGES
from qarig.core import references, registry
from qarig.core.errors import CannotRunError, QarigError
from qarig.core.hooks import SuiteInfo


def load_command(name: str) -> Any:
    if name not in (commands := registry.commands()):
        hint = registry.install_line(*COMMAND_PACKAGES[name])
        raise CannotRunError(f"`qa {name}` is not installed; {hint}")
    app = references.load(commands[name].reference)
    if isinstance(commands[name], SuiteInfo):
        from qarig.core.running.command import command_of

        app = command_of(app)
    if not isinstance(app, typer.Typer):
        app, function = typer.Typer(), app
        app.command(name)(function)
    holder = typer.Typer(add_completion=False)
    holder.add_typer(app, name=name if len(app.registered_commands) > 1 else None)
    return next(iter(typer.main.get_group(holder).commands.values()))


def _hide_type_of_switches(command: Any, context: Any) -> None:
    """Typer shows `<bool>` after a flag that takes no value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_type_of_switches(inner, context)


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        helps = dict.fromkeys(COMMAND_PACKAGES, "(not installed)")
        helps |= {name: command.help for name, command in registry.commands().items()}
        # Stand-ins are enough for the help, for suggestions and for completing a command's name.
        self.commands = {name: TyperCommand(name, help=helps[name]) for name in sorted(helps)}

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_type_of_switches(self, ctx)
        super().format_help(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in self.commands:
            self.commands[args[0]] = load_command(args[0])
            _hide_type_of_switches(self.commands[args[0]], ctx)
        gc.freeze()
        # At the default of 700, a long transcript in memory is walked again and again.
        gc.set_threshold(20_000)
        gc.enable()
        return super().resolve_command(ctx, args)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import distributions

        found = {d.name: d.version for d in distributions() if d.name in ("qarig", "qarig-cli")}
        print(f"qarig {found.get('qarig-cli') or found['qarig']}")
        raise typer.Exit


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Test AI-agent software, with no paid model and no secret in the evidence."""


def dispatch() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a target's text must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="qa")
    except Exception as error:
        from qarig.core.reports.terminal import say

        if isinstance(error, QarigError):
            say(f"qa: {error}", style="red", err=True)
            sys.exit(error.exit_status)
        import traceback

        # Status 1 would blame the target for our own fault.
        details = traceback.format_exc() if os.environ.get("QA_DEBUG") else ""
        hint = "" if details else " (QA_DEBUG=1 shows the traceback)"
        say(f"{details}qa: unexpected {type(error).__name__}: {error}{hint}", err=True)
        sys.exit(3)
