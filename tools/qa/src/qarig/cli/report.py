"""`qa report`: works on the reports of finished runs."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from qarig.cli.markdown import comparison_table, summary, target_table
from qarig.core import CannotRunError, Report, UsageError, current_sanitizer, read_report
from qarig.core.files import replace_text
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.comparison import changes
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_folder, new_run_id
from qarig.core.reports.merge import merge, require_every_shard
from qarig.core.reports.terminal import conclude

app = typer.Typer(help="Merge, compare and summarize reports.", no_args_is_help=True)
Reports = Annotated[list[Path], typer.Argument(help="report.json files, or their folders.")]


def _print(text: str) -> None:
    sys.stdout.buffer.write(
        current_sanitizer().redact_message(text).encode("utf-8", "backslashreplace")
    )


def _whole(paths: list[Path]) -> Report:
    return merge([read_report(path) for path in paths], None)


@app.command("merge")
def merge_command(
    reports: Reports,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where it goes.")] = None,
) -> None:
    """Make one report of shards, suites or targets. A missing shard is an error."""
    parts = [read_report(path) for path in reports]
    folder = (out or new_run_folder(Path.cwd() / ".qa" / "runs", new_run_id())).absolute()
    report = write_report(merge(parts, folder), folder)
    conclude(report)
    raise typer.Exit(report.exit_status)


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="The earlier report.")],
    after: Annotated[Path, typer.Argument(help="The later report.")],
) -> None:
    """List what is new, fixed, flaky or no longer checked.

    Exits 1 if a finding is new, and else 3 if the later run did not finish or checked nothing.
    """
    later = read_report(after)
    found = changes(read_report(before), later)
    _print(comparison_table(found))
    if any(change.kind == "new" for change in found):
        raise typer.Exit(1)
    if not later.finished or not later.checked:
        raise CannotRunError(f"{after} is of a run that did not finish, or that checked nothing")


@app.command()
def targets(
    reports: Reports,
    everything: Annotated[bool, typer.Option("--all", help="Also the rows that agree.")] = False,
) -> None:
    """Set several targets side by side, as a Markdown table."""
    _print(target_table([read_report(path) for path in reports], everything=everything))


@app.command()
def baseline(
    reports: Reports,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
        "qa-baseline.json"
    ),
) -> None:
    """Write a baseline in which every finding is known. Notes and `unstable` marks are kept."""
    parts = [read_report(path) for path in reports]
    errors = (part.run.error for part in parts if part.run.error)
    if problem := require_every_shard(parts) or next(errors, None):
        raise UsageError(f"a baseline needs a complete run, but {problem}")
    if out.suffix.lower() != ".json":
        raise UsageError(f"a baseline is written as JSON, so {out} must end in .json")
    known = Baseline.of(merge(parts, None), earlier=Baseline.load(out) if out.exists() else None)
    text = json.dumps(
        known.model_dump(by_alias=True, exclude_none=True), indent=1, ensure_ascii=False
    )
    try:
        replace_text(out, text + "\n", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    _print(f"{out}: {len(known.known)} known findings\n")


@app.command()
def markdown(reports: Reports) -> None:
    """Print a summary for a CI job, such as for $GITHUB_STEP_SUMMARY."""
    _print(summary(_whole(reports)))


@app.command()
def schema() -> None:
    """Print the JSON Schema of report.json."""
    print(json.dumps(Report.json_schema(), indent=1))
