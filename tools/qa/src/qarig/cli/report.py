"""`qa report`: works on the reports of finished runs."""

import json
from pathlib import Path
from typing import Annotated

import typer

from qarig.cli.markdown import comparison_table, summary, target_table
from qarig.core import CannotRunError, Report, UsageError, read_report
from qarig.core.files import replace_text
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.comparison import changes
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import claim_folder, new_run_folder, new_run_id, remove_report
from qarig.core.reports.merge import merge, require_every_shard
from qarig.core.reports.terminal import conclude, write
from qarig.core.reports.text import count

app = typer.Typer(help="Merge, compare and summarize reports.", no_args_is_help=True)
Reports = Annotated[list[Path], typer.Argument(help="report.json files, or their folders.")]


def _whole(paths: list[Path]) -> Report:
    return merge([read_report(path) for path in paths], None)


@app.command("merge")
def merge_command(
    reports: Reports,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where it goes.")] = None,
) -> None:
    """Make one report of shards, suites or targets. A missing shard is an error."""
    folder = out or new_run_folder(Path.cwd() / ".qa" / "runs", new_run_id())
    if not any(folder.resolve() in (path.resolve(), path.resolve().parent) for path in reports):
        remove_report(folder)
    parts = [read_report(path) for path in reports]
    with claim_folder(folder) as folder:
        report = write_report(merge(parts, folder), folder)
    conclude(report)
    raise typer.Exit(report.exit_status)


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="The earlier report.")],
    after: Annotated[Path, typer.Argument(help="The later report.")],
) -> None:
    """List what is new, fixed, flaky or no longer checked.

    Exits 1 if a finding is new, also in only some repetitions, and else 3 if a check is no
    longer judged or the later run could not judge.
    """
    later = read_report(after)
    found = changes(read_report(before), later)
    write(comparison_table(found))
    if any(change.kind == "new" for change in found):
        raise typer.Exit(1)
    lost = sum(change.kind == "unchecked" for change in found)
    if problems := [f"{count(lost, 'check')} no longer judged"] * bool(lost) + later.problems:
        raise CannotRunError(f"{after}: {'; '.join(problems)}")


@app.command()
def targets(
    reports: Reports,
    everything: Annotated[bool, typer.Option("--all", help="Also the rows that agree.")] = False,
) -> None:
    """Set several targets side by side, as a Markdown table."""
    write(target_table([read_report(path) for path in reports], everything=everything))


@app.command()
def baseline(
    reports: Reports,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
        "qa-baseline.json"
    ),
) -> None:
    """Write a baseline in which every finding is known. Notes and `unstable` marks are kept."""
    parts = [read_report(path) for path in reports]
    errors = (part.run_problem for part in parts if part.run_problem)
    if problem := require_every_shard(parts) or next(errors, None):
        raise UsageError(f"a baseline needs a complete run, but {problem}")
    if out.suffix.lower() != ".json":
        raise UsageError(f"a baseline is written as JSON, so {out} must end in .json")
    known = (Baseline.load(out) if out.exists() else Baseline()).updated(parts)
    text = json.dumps(
        known.model_dump(by_alias=True, exclude_none=True), indent=1, ensure_ascii=False
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        replace_text(out, text + "\n", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    write(f"{out}: {count(len(known.known), 'known finding')}\n")


@app.command()
def markdown(reports: Reports) -> None:
    """Print a summary for a CI job, such as for $GITHUB_STEP_SUMMARY."""
    write(summary(_whole(reports)))


@app.command()
def schema() -> None:
    """Print the JSON Schema of report.json."""
    print(json.dumps(Report.json_schema(), indent=1))
