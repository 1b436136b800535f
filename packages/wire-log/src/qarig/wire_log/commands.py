"""`qa wire`."""

import gc
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from qarig.core import UsageError
from qarig.core.reports.terminal import say
from qarig.core.running.command import command_of
from qarig.core.running.redact_options import PolicyFile, SecretEnv, sanitizer_for
from qarig.core.sanitize import current_sanitizer
from qarig.wire_log.inspection.check import Inspection
from qarig.wire_log.inspection.compare import message_lines, record_lines
from qarig.wire_log.inspection.line_diff import difference
from qarig.wire_log.inspection.reader import MOST_SHOWN, Reader, nesting_errors
from qarig.wire_log.inspection.redaction import Hide
from qarig.wire_log.inspection.repair import Outcome, rewrite_log, unused_name
from qarig.wire_log.inspection.script import rules_for
from qarig.wire_log.inspection.show import cards, render_html
from qarig.wire_log.inspection.terminal import print_cards, print_live, print_styled
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.storage import write_file
from qarig.wire_log.suite import SUITE
from qarig.wire_log.transcript import file_format, known_format, log_path

app = typer.Typer(no_args_is_help=True, help="Read, compare and repair agent transcripts.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="A log, or the folder that holds it.")]
Out = Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="The new file.")]
InPlace = Annotated[bool, typer.Option("--in-place", help="Replace the log, and keep a backup.")]

# Valid in JSON as they are, but a terminal acts on them, and surrogates have no UTF-8 form.
# A CI runner takes `##[error]` for a command anywhere in a line.
_ESCAPED = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|#(?=#\\w*\\[)")
_LINES_ONLY = "This is no transcript of Claude Code, Codex or Kimi Code, so only its lines were {}."
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def _as_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """JSON has no cycles, and searching a long conversation for them takes a fifth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@app.command()
def check(file: File) -> None:
    """Report damage by line and byte. Exits 1 if there is any; an interrupted run only warns."""
    path = log_path(file)
    inspection, damage, warnings = Inspection(path), 0, 0
    with nesting_errors(path):
        for problem in inspection:
            damage += problem.damage
            warnings += not problem.damage
            if (damage if problem.damage else warnings) <= MOST_SHOWN:
                say(f"{path}: {problem}", style="red" if problem.damage else "yellow")
    verdict = f"damaged in {_plural(damage, 'place')}" if damage else "no damage"
    notes = f", {_plural(warnings, 'warning')}" if warnings else ""
    notes += f" (the first {MOST_SHOWN} are shown)" if max(damage, warnings) > MOST_SHOWN else ""
    summary = f"{path}: {_plural(inspection.records, 'record')}, {verdict}{notes}"
    say(summary, style="bold red" if damage else "bold green")
    if inspection.format == "unknown":
        say(_LINES_ONLY.format("checked"), style="yellow")
    if damage and inspection.records:
        say("`qa wire repair` saves every whole record.")
    raise typer.Exit(1 if damage else 0)


@app.command()
@_collector_paused()
def context(file: File) -> None:
    """Print the messages as a JSON array, unchanged: secrets and media included."""
    sys.stdout.buffer.write(_as_json(Reader(file).messages()))


@app.command()
@_collector_paused()
def script(file: File, out: Out = None) -> None:
    """Print rules that make the fake model give this session's replies, without its secrets."""
    reader = Reader(file)
    if not (rules := rules_for(reader.messages(compacted=False))):
        raise UsageError(f"{reader.path} holds no reply of a model, so there is nothing to script")
    document = _as_json({"schema": "qarig.rules/2", "recording": True, "rules": rules})
    if out is None:
        sys.stdout.buffer.write(document)
    elif out.exists():
        raise UsageError(f"{out} exists; name a new file")
    else:
        write_file(FileStorage(out.resolve().parent), "", out.resolve().name, [document])
        say(f"wrote {out}: {_plural(len(rules), 'rule')}")


@_collector_paused()
def _show_whole(reader: Reader, html: Path | None) -> None:
    if html:
        if html.resolve() == reader.path.resolve():
            raise UsageError(f"--html would overwrite the log {html}; name another file")
        page = render_html(reader.messages(), reader.path.name, reader.warnings)
        write_file(FileStorage(html.resolve().parent), "", html.resolve().name, [page.encode()])
        say(f"wrote {html}")
    elif messages := reader.messages():
        print_cards(cards(messages))
    else:
        say(f"{reader.path} holds no messages", style="dim", err=True)


@app.command()
def show(
    file: File,
    live: Annotated[bool, typer.Option("--follow", "-f", help="Print more as it comes.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page instead.")] = None,
) -> None:
    """Print the conversation for people, without its secrets."""
    reader = Reader(file)
    if live and html:
        raise UsageError("give either --follow or --html")
    if live:
        if reader.path.exists():
            known_format(reader.path)
        else:
            say(f"waiting for {reader.path}", style="dim", err=True)
        with suppress(KeyboardInterrupt), nesting_errors(reader.path):
            print_live(reader)
    else:
        _show_whole(reader, html)


@app.command()
@_collector_paused()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD")],
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    records: Annotated[
        bool, typer.Option("--records", help="Compare every record, not only the conversation.")
    ] = False,
) -> None:
    """Compare two logs by meaning, ignoring times and ids. Exits 1 if they differ."""
    readers = Reader(old), Reader(new)
    if not records and all(file_format(reader.path) == "unknown" for reader in readers):
        say(_LINES_ONLY.format("compared"), style="yellow", err=True)
        records = True
    sides = [] if records else [list(message_lines(reader.messages())) for reader in readers]
    # Two logs without a conversation must not pass as equal for that reason.
    what = "conversation" if any(sides) else "records"
    if not any(sides):
        with nesting_errors(new):
            sides = [list(record_lines(reader.records())) for reader in readers]
    lines = difference(sides[0], sides[1], (str(old), str(new)))
    hide = current_sanitizer().redact_message
    print_styled((hide(line), _DIFF_STYLES.get(line[0], "")) for line in lines)
    if not lines:
        say(f"the same {what}")
    raise typer.Exit(1 if lines else 0)


def _rewrite(file: Path, out: Path | None, in_place: bool, hide: Hide | None) -> Outcome:
    if out and in_place:
        raise UsageError("give either --out or --in-place")
    path, tag = log_path(file), "redacted" if hide else "repaired"
    out = path if in_place else out or unused_name(path, tag, keep_suffix=True)
    with nesting_errors(path):
        outcome = rewrite_log(path, out, hide=hide)
    say(f"wrote {outcome.out}: {_plural(outcome.records, 'record')}, {outcome.changed} changed")
    if outcome.format == "unknown":
        say(_LINES_ONLY.format("repaired"), style="yellow")
    if outcome.set_aside:
        say(f"set aside {_plural(outcome.lost, 'damaged piece')} in {outcome.set_aside}")
    if outcome.backup:
        say(f"kept the original{', secrets and all,' if hide else ''} as {outcome.backup}")
    return outcome


@app.command()
def repair(file: File, out: Out = None, in_place: InPlace = False) -> None:
    """Write a sound copy with every whole record. Other bytes are set aside."""
    _rewrite(file, out, in_place, None)


@app.command()
def redact(
    file: File,
    out: Out = None,
    in_place: InPlace = False,
    secret_env: SecretEnv = None,
    policy: PolicyFile = None,
    paths: Annotated[bool, typer.Option("--paths", help="Also hide private paths.")] = False,
) -> None:
    """Write a sound copy with its secrets replaced. Media are copied as they are."""
    sanitizer = sanitizer_for(policy, secret_env)
    _rewrite(file, out, in_place, sanitizer.redact if paths else sanitizer.redact_message)


app.command("contract")(command_of(SUITE))
