"""`qa loop`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qarig.core import suite_command
from qarig.student_loop.suite import SUITE


def _option(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@suite_command(SUITE)
def command(
    url: Annotated[str | None, typer.Argument(help="A running chat app.")] = None,
    start: Annotated[str | None, _option("CMD", "Start the app, with the fake model.")] = None,
    journey: Annotated[
        str | None, _option("NAME|FILE", "explore, tutor, a TOML or Python file, or mod:function.")
    ] = None,
    probe_only: Annotated[
        bool, _option(None, "Leave out the conversation.", "--probe-only")
    ] = False,
    browser_state: Annotated[Path | None, _option("FILE", "Saved cookies and storage.")] = None,
    matrix: Annotated[bool, _option(None, "Pairwise scenarios with faults.", "--matrix")] = False,
    scenario: Annotated[
        str | None, _option("AXIS=VALUE,...", "One scenario of the matrix.")
    ] = None,
    jobs: Annotated[int | None, _option("N", "Scenarios side by side.")] = None,
    reply_timeout: Annotated[float | None, _option("SECONDS", "The limit of one reply.")] = None,
    headed: Annotated[bool, _option(None, "Show the browser.", "--headed")] = False,
    trace: Annotated[
        bool, _option(None, "Save an unsanitized Playwright trace.", "--trace")
    ] = False,
    issue_class: Annotated[
        str | None, _option("NAME", "Refuse once the ledger has too many attempts at this.")
    ] = None,
) -> dict[str, Any]:
    """Play a user through a chat or tutor app in Chromium, and report what happened."""
    return {
        "url": url,
        "start": start,
        "journey": journey,
        "probe_only": probe_only,
        "browser_state": browser_state,
        "matrix": matrix,
        "scenario": scenario,
        "jobs": jobs,
        "reply_timeout": reply_timeout,
        "headed": headed,
        "trace": trace,
        "issue_class": issue_class,
    }
