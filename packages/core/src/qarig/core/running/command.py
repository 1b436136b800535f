"""Turns a suite into a `qa` command with the flags that all suites share."""

import asyncio
import functools
import inspect
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from qarig.core.errors import CannotRunError
from qarig.core.reports.folders import remove_report
from qarig.core.reports.terminal import TerminalReporter, say
from qarig.core.running.config import Config
from qarig.core.running.flag_parameters import keys_from, parameters_of
from qarig.core.running.runner import run_suite
from qarig.core.running.selection import select
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite

T = TypeVar("T")
_SHARED = "Options of every suite"


def _flag(names: str, metavar: str | None, text: str) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=text, rich_help_panel=_SHARED)


def shared_flags(
    *,
    out: Annotated[
        Path | None, _flag("--out", "DIR", "Where reports go, if not .qa/runs/<run id>.")
    ] = None,
    only: Annotated[list[str] | None, _flag("--only", "GLOB", "Run just these check ids.")] = None,
    list_checks: Annotated[bool, _flag("--list", None, "List the checks and stop.")] = False,
    seed: Annotated[int | None, _flag("--seed", "N", "The seed of everything random.")] = None,
    shard: Annotated[str | None, _flag("--shard", "I/N", "Run the I-th of N parts.")] = None,
    config: Annotated[Path | None, _flag("--config", "FILE", "Instead of qa.toml.")] = None,
    baseline: Annotated[Path | None, _flag("--baseline", "FILE", "Known failures.")] = None,
    policy: Annotated[Path | None, _flag("--policy", "FILE", "A TOML or JSON policy.")] = None,
    strict: Annotated[bool, _flag("--strict", None, "A warning fails the run.")] = False,
    repeat: Annotated[int | None, _flag("--repeat", "N", "Run N times; mark flaky checks.")] = None,
    time_limit: Annotated[
        float | None, _flag("--time-limit", "SECONDS", "Cut the whole run off after this.")
    ] = None,
    jobs: Annotated[int | None, _flag("--jobs", "N", "How many checks run side by side.")] = None,
    label: Annotated[
        str | None, _flag("--label", "NAME", "The target's name in baselines.")
    ] = None,
    verbose: Annotated[bool, _flag("--verbose -v", None, "Show every result as it comes.")] = False,
) -> None:
    """Only its signature is used."""


_SHARED_PARAMETERS = inspect.signature(shared_flags).parameters


def explicit_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user typed. The others must not hide a variable or the config."""
    return {
        k: v for k, v in flags.items() if v is not None and v is not False and v not in ([], {})
    }


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, where Ctrl-C and SIGTERM cancel the work and so let it clean up."""
    # Not the task's own result: asyncio takes the `repr` of that when it restores Ctrl-C.
    results: list[T] = []

    async def main() -> None:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        results.append(await work)

    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        # Inherited in a shell's background, where a script still stops us with `kill -INT`.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        asyncio.run(main())
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise CannotRunError("interrupted") from None
    return results[0]


def with_shared_flags(
    function: Callable[..., Any],
    run: Callable[[typer.Context, dict[str, Any], dict[str, Any]], None],
) -> Callable[..., None]:
    """A command with `function`'s flags and the shared ones, which `run` gets apart."""
    own = inspect.signature(function, eval_str=True).parameters
    # A suite that had a flag before it became a shared one keeps its own.
    common = {name: flag for name, flag in _SHARED_PARAMETERS.items() if name not in own}

    @functools.wraps(function)
    def command(context: typer.Context, **flags: Any) -> None:
        shared = {name: flags.pop(name) for name in common}
        if shared["out"] and not shared["list_checks"]:
            # Before anything can fail, so that no old pass is left to be read.
            remove_report(shared["out"])
        run(context, flags, explicit_flags(shared))

    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", kind, annotation=typer.Context),
        *(parameter.replace(kind=kind) for parameter in [*own.values(), *common.values()]),
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def typed_arguments(context: typer.Context, flags: Mapping[str, Any]) -> list[str]:
    """These flags as the user would type them again."""
    words: list[str] = []
    for parameter in context.command.params:
        value = explicit_flags(flags).get(parameter.name or "", [])
        option = parameter.opts[:1] if parameter.opts[0].startswith("-") else []
        for item in value if isinstance(value, list | tuple) else [value]:
            words += option if item is True else [*option, str(getattr(item, "value", item))]
    return words


def target_flags(shared: Mapping[str, Any]) -> dict[str, Any]:
    """The shared flags that change what a check sees, and so belong in `reproduce`."""
    return {name: shared.get(name) for name in ("config", "policy")}


def load_options(shared: Mapping[str, Any]) -> tuple[Config, RunOptions]:
    config = Config.load(shared.get("config"))
    return config, config.options({k: v for k, v in shared.items() if k in RunOptions.model_fields})


def list_checks(suite: Suite[Any, Any], settings: Any, options: RunOptions) -> None:
    checks = select(suite, settings, options)
    width = max((len(check.id) for check in checks), default=0)
    for check in checks:
        say(f"{check.id:{width}}  {check.level:6}  {check.doc}")


def suite_command(
    suite: Suite[Any, Any],
) -> Callable[[Callable[..., Mapping[str, Any]]], Callable[..., None]]:
    """For flags that `Flag` cannot declare: decorate a function that returns them as settings.

    A value of `None`, `False` or `[]` counts as not given.
    """

    def decorate(function: Callable[..., Mapping[str, Any]]) -> Callable[..., None]:
        def run(context: typer.Context, flags: dict[str, Any], shared: dict[str, Any]) -> None:
            config, options = load_options(shared)
            settings = config.settings(suite, explicit_flags(function(**flags)))
            if shared.get("list_checks"):
                return list_checks(suite, settings, options)
            arguments: Sequence[str] = typed_arguments(context, flags | target_flags(shared))
            with TerminalReporter(verbose="verbose" in shared) as terminal:
                work = run_suite(suite, settings, options, listener=terminal, arguments=arguments)
                raise typer.Exit(run_until_signal(work).exit_status)

        return with_shared_flags(function, run)

    return decorate


def command_of(suite: Suite[Any, Any]) -> Callable[..., None]:
    """The command whose own flags are the `Flag`s of the suite's settings."""

    def command(**values: Any) -> Mapping[str, Any]:
        return keys_from(suite.settings, values)

    command.__doc__ = type(suite).__doc__
    command.__signature__ = inspect.Signature(parameters_of(suite.settings))  # type: ignore[attr-defined]
    return suite_command(suite)(command)
