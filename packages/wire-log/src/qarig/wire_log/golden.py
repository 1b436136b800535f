"""Compares a transcript with a golden one, which is itself a wire log."""

import os
from collections.abc import Iterable
from pathlib import Path

from qarig.core.reports.text import printable
from qarig.core.sanitize import current_sanitizer
from qarig.wire_log.codec import Record, encode
from qarig.wire_log.inspection.compare import meaning, message_lines
from qarig.wire_log.inspection.line_diff import difference
from qarig.wire_log.inspection.redaction import redact_value
from qarig.wire_log.migrations import header
from qarig.wire_log.recorder import Recorder
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message
from qarig.wire_log.scanning import Damage
from qarig.wire_log.transcript import AnyPath, known_format, log_path, read_messages, read_records

Transcript = Recorder | Context | AnyPath | Iterable[Record]

UPDATE_VARIABLE = "QA_UPDATE_GOLDEN"
_HOW_TO_UPDATE = f"run pytest --qa-update-golden, or set {UPDATE_VARIABLE}=1"


def _replayed(context: Context, name: object) -> list[Message]:
    """A record that was skipped would be missing from the comparison, and so pass it."""
    if context.skipped:
        number, reason = min(context.skipped.items())
        raise AssertionError(f"{name} is damaged: record {number}: {reason}")
    return context.messages


def _messages(transcript: Transcript) -> list[Message]:
    def refuse(damage: Damage) -> None:
        raise AssertionError(f"{transcript} is damaged: {damage}")

    if isinstance(transcript, Recorder):
        return transcript.messages
    if isinstance(transcript, Context):
        return _replayed(transcript, "the transcript")
    if isinstance(transcript, str | os.PathLike):
        if known_format(log_path(transcript)) != "wire":
            return read_messages(transcript, on_damage=refuse)
        return _replayed(Context(read_records(transcript, on_damage=refuse)), transcript)
    items = list(transcript)
    are_messages = all("role" in item and "type" not in item for item in items)
    return items if are_messages else _replayed(Context(items), "the transcript")


def _comparable(transcript: Transcript) -> list[Message]:
    """Without secrets, since a golden file gets committed."""
    clean = redact_value(meaning(_messages(transcript)), current_sanitizer().redact_message)
    return meaning(clean)


def assert_transcript(actual: Transcript, golden: AnyPath, *, update: bool | None = None) -> None:
    """Fail with a diff unless the two conversations mean the same, times and ids aside.

    `actual` is a recorder, a file, records or messages. With `update`, which defaults to the
    variable `QA_UPDATE_GOLDEN`, the golden file is written instead.
    """
    __tracebackhide__ = True
    path = log_path(golden)
    if not (messages := _comparable(actual)):
        raise AssertionError("the transcript has no messages, so there is nothing to compare")
    if update is None:
        update = os.environ.get(UPDATE_VARIABLE, "").strip().lower() in ("1", "true", "yes")
    if update:
        _write(path, messages)
    elif not path.exists():
        raise AssertionError(f"there is no golden transcript {path}; to write it, {_HOW_TO_UPDATE}")
    elif lines := difference(
        message_lines(_comparable(path)), message_lines(messages), (str(path), "this run")
    ):
        shown = printable("\n".join(lines))
        raise AssertionError(f"the transcript changed:\n{shown}\nTo accept it, {_HOW_TO_UPDATE}")


def _write(path: Path, messages: list[Message]) -> None:
    records = [header(0), *({"type": "context.append_message", "message": m} for m in messages)]
    content = b"".join(map(encode, records))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
