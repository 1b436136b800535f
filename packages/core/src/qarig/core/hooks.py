"""How a package offers commands, suites, checks, targets, drivers and self-test trials.

Name a module in the `qarig` entry-point group. `qa` imports it on every start, so it should import
nothing heavy: most hooks return `"module:attribute"` references that are loaded when needed.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

if TYPE_CHECKING:
    from qarig.core.running.selftest import Trial
    from qarig.core.suites.checks import Check

__all__ = ["Command", "hookimpl"]

hookimpl = pluggy.HookimplMarker("qarig")
_hookspec = pluggy.HookspecMarker("qarig")


class Command(NamedTuple):
    name: str
    help: str
    reference: str
    """`module:attribute` of a function with Typer parameters, or of a `typer.Typer`."""


@_hookspec
def qa_commands() -> Iterable[Command] | None:
    """Subcommands of `qa`."""


@_hookspec
def qa_suites() -> Mapping[str, str] | None:
    """Suite names, each with a reference to its `Suite` object."""


@_hookspec
def qa_checks(suite: str) -> "Iterable[Check[Any]] | None":
    """More checks for a suite. They get the same target as its own."""


@_hookspec
def qa_targets(suite: str) -> Mapping[str, str] | None:
    """A suite's named targets, as references. `reference` is used when the user names none."""


@_hookspec
def qa_drivers(suite: str) -> Mapping[str, str] | None:
    """A suite's named drivers, as references."""


@_hookspec
def qa_trials(suite: str) -> "Iterable[Trial] | None":
    """Planted defects and healthy targets for `qa selftest`."""
