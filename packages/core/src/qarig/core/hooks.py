"""How a package offers commands, suites, checks, targets, drivers and self-test cases.

Name a module in the `qarig` entry-point group. `qa` imports it on every start, so it should import
nothing heavy: most hooks return `"module:attribute"` references that are loaded when needed.
An implementation may leave out arguments that it does not need.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

if TYPE_CHECKING:
    from qarig.core.suites.checks import Check
    from qarig.core.suites.defects import SelfTestCase

__all__ = ["Command", "SuiteInfo", "hookimpl"]

hookimpl = pluggy.HookimplMarker("qarig")
_hookspec = pluggy.HookspecMarker("qarig")


class Command(NamedTuple):
    """A subcommand of `qa`."""

    name: str
    help: str
    reference: str
    """`module:attribute` of a function with Typer parameters, or of a `typer.Typer`."""


class SuiteInfo(NamedTuple):
    """A suite. It gets the command `qa NAME`, unless a plugin offers one of that name."""

    name: str
    help: str
    reference: str
    """`module:attribute` of the `Suite` object."""


@_hookspec
def qa_commands() -> Iterable[Command] | None:
    """Called on every start of `qa`, for its subcommands."""


@_hookspec
def qa_suites() -> Iterable[SuiteInfo] | Mapping[str, str] | None:
    """Called on every start of `qa`. A mapping of names to references gives no commands."""


@_hookspec
def qa_checks(suite: str, mode: str) -> "Iterable[Check[Any]] | None":
    """Called before a run, for more checks. They get the same harness as the suite's own.

    `mode` is the kind of target, such as `gateway`, and empty in a suite that has only one.
    """


@_hookspec
def qa_targets(suite: str, mode: str) -> Mapping[str, str] | None:
    """Called when the user names a target, for references by name. The default is `reference`.

    `mode` is empty but for a suite's second kind of target, such as offload's `bus`.
    """


@_hookspec
def qa_drivers(suite: str) -> Mapping[str, str] | None:
    """Called when the user names a driver, for references by name."""


@_hookspec
def qa_selftest_cases(suite: str) -> "Iterable[SelfTestCase] | None":
    """Called by `qa selftest`, for planted defects and healthy targets."""


@_hookspec
def qa_trials(suite: str) -> "Iterable[SelfTestCase] | None":
    """The old name of `qa_selftest_cases`."""


@_hookspec
def qa_install_hints() -> Mapping[str, str] | None:
    """Called for a suite that is not installed: suite names, each with how to install it.

    Their tables are accepted in `qa.toml`, so that one file serves every environment.
    """
