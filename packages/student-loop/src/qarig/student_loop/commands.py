"""`qa ledger add` and `qa ledger show`."""

import json
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from qarig.core import Policy, UsageError
from qarig.core.reports.terminal import say
from qarig.core.running.config import Config
from qarig.student_loop.ledger import OWN_FIELDS, Contents, Ledger, class_name
from qarig.student_loop.settings import LoopPolicy

app = typer.Typer(help="Keep count of repair attempts.", no_args_is_help=True)


class Decision(StrEnum):
    CONTINUE = "continue"
    STOP = "stop"


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


PolicyFile = Annotated[Path | None, _option("--policy", "FILE", "A TOML or JSON policy.")]


def _open(policy: Path | None) -> tuple[Ledger, Policy, int]:
    config = Config.load()
    policy = policy or config.options({}).policy
    rules = Policy.load(policy) if policy else Policy()
    most = rules.section("loop", LoopPolicy).max_repair_iterations
    return Ledger.of_project(), rules, most


def _report_damage(ledger: Ledger, contents: Contents) -> None:
    for damage in islice(contents.damage, 20):
        say(
            f"{ledger.path}:{damage.line}: damaged; it still counts as an attempt",
            style="yellow",
            err=True,
        )


@app.command()
def add(
    issue_class: Annotated[str, _option("--issue-class", "NAME", "The kind of fault.")],
    finding: Annotated[str, _option("--finding", "TEXT", "What was seen.")] = "",
    reproduction: Annotated[str, _option("--reproduction", "CMD", "How to see it again.")] = "",
    hypothesis: Annotated[str, _option("--hypothesis", "TEXT", "The suspected cause.")] = "",
    scope: Annotated[list[str] | None, _option("--scope", "PATH", "What may be edited.")] = None,
    touched: Annotated[list[str] | None, _option("--touched", "PATH", "What was edited.")] = None,
    verification: Annotated[str, _option("--verification", "TEXT", "How it was tested.")] = "",
    rerun_report: Annotated[str, _option("--rerun-report", "PATH", "The report after it.")] = "",
    scenario: Annotated[list[str] | None, _option("--scenario", "NAME", "What it affects.")] = None,
    result: Annotated[str, _option("--result", "TEXT", "Such as fixed or still failing.")] = "",
    decision: Annotated[
        Decision | None, typer.Option(case_sensitive=False, help="Whether to go on.")
    ] = None,
    field: Annotated[
        list[str] | None, _option("--field", "KEY=VALUE", "A field of your own.")
    ] = None,
    policy: PolicyFile = None,
) -> None:
    """Record one repair attempt. Options that take a path or a name may be repeated."""
    book, rules, most = _open(policy)
    if wrong := [pair for pair in field or () if "=" not in pair.strip().lstrip("=")]:
        raise UsageError(f"--field takes KEY=VALUE, not {wrong[0]!r}")
    fields = {
        "finding": finding,
        "reproduction": reproduction,
        "hypothesis": hypothesis,
        "allowed_edit_scope": scope or [],
        "touched_files": touched or [],
        "verification": verification,
        "rerun_report": rerun_report,
        "affected_scenarios": scenario or [],
        "result": result,
        "decision": decision,
        "fields": dict(pair.split("=", 1) for pair in field or ()),
    }
    _report_damage(book, book.read())
    entry = book.add(issue_class, fields, rules.sanitizer(root=Path.cwd()))
    last = "; qa loop --issue-class now refuses it" if entry["attempt"] >= most else ""
    say(f"{entry['issue_class']}: attempt {entry['attempt']} of {most}{last}")


@app.command()
def show(
    issue_class: Annotated[str | None, _option("--issue-class", "NAME", "Just this class.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    policy: PolicyFile = None,
) -> None:
    """Print the attempts, and how many each class has had."""
    book, rules, most = _open(policy)
    contents, sanitizer = book.read(), rules.sanitizer(root=Path.cwd())
    _report_damage(book, contents)
    names = [class_name(issue_class)] if issue_class else contents.classes()
    attempts = {name: contents.attempts(name) for name in names}
    if as_json:
        entries = [entry for name in names for entry in contents.of(name)]
        damaged = [damage.line for damage in contents.damage]
        data = {"attempts": attempts, "limit": most, "entries": entries, "damaged_lines": damaged}
        print(json.dumps(sanitizer.value(data, cut=False), indent=1))
        return
    with sanitizer.activate():
        for name in names:
            say(f"{name}: {attempts[name]} of {most} attempts", style="bold")
            for entry in contents.of(name):
                say(f"  attempt {entry.get('attempt', '?')}, {entry.get('time', 'undated')}")
                for key, value in entry.items():
                    if value and key not in OWN_FIELDS:
                        text = (
                            value
                            if isinstance(value, str)
                            else json.dumps(value, ensure_ascii=False)
                        )
                        say(f"    {key.replace('_', ' ')}: {text}")
    if not names:
        say("the ledger has no entries")
