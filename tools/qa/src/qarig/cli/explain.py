"""`qa explain`: what a check does, why it matters, and the usual cure."""

import shutil
import textwrap
import tomllib
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Annotated, Any

import typer

from qarig.core import Check, Suite, UsageError, registry
from qarig.core.errors import suggest
from qarig.core.reports.terminal import say
from qarig.core.running.selection import catalog, matches

_MOST_DEFECTS = 3


def plain_id(check: Check[Any]) -> str:
    """Without its variant."""
    return check.id.removeprefix(f"{check.variant}.")


def explanation(suite: Suite[Any, Any], check: Check[Any]) -> dict[str, str]:
    """From `explanations.toml` beside the suite's module. A later table refines an earlier one."""
    package = type(suite).__module__.rpartition(".")[0]
    if not package or not (file := files(package) / "explanations.toml").is_file():
        return {}
    found: dict[str, str] = {}
    for globs, table in tomllib.loads(file.read_text("utf-8")).items():
        found |= table if any(fnmatchcase(plain_id(check), g) for g in globs.split()) else {}
    return found


def _show(suite: Suite[Any, Any], check: Check[Any]) -> None:
    effect = "fails the run" if check.level == "must" else "is a warning"
    say(f"{plain_id(check)}  (qa {suite.command or suite.name}; a finding {effect})", style="bold")
    known, cases = explanation(suite, check), registry.selftest_cases(suite.name)
    caught = [case.name for case in cases if check.id in case.catches][:_MOST_DEFECTS]
    parts = {
        "What it does": known.get("does"),
        "Why it matters": check.doc,
        "The usual cure": known.get("cure"),
        "Planted defects that it catches": "; ".join(caught),
    }
    width = min(shutil.get_terminal_size().columns, 100)
    for title, text in parts.items():
        if text:
            say(
                textwrap.fill(
                    f"{title}: {text}", width, initial_indent="  ", subsequent_indent="    "
                )
            )


def command(
    check: Annotated[str, typer.Argument(help="A check's id, or a glob of ids.")],
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Only this suite's.")] = None,
) -> None:
    """Say what a check does, why it matters, and the usual cure."""
    suites = [registry.load_suite(name) for name in ([suite] if suite else registry.suites())]
    known = [(owner, each) for owner in suites for each in catalog(owner)]
    found = {
        (owner.name, plain_id(each)): (owner, each)
        for owner, each in reversed(known)
        if matches(each.id, check) or matches(plain_id(each), check)
    }
    if not found:
        hint = suggest(check, [each.id for _, each in known])
        hint = hint if hint.startswith("did") else "see a suite's --list"
        raise UsageError(f"there is no check {check!r}; {hint}")
    for number, key in enumerate(sorted(found)):
        if number:
            say("")
        _show(*found[key])
