"""Finds what is wrong with a log. A wire log takes one pass, in memory that does not grow."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from qarig.core.sanitize import excerpt
from qarig.wire_log.blobs import REFERENCE, map_media
from qarig.wire_log.codec import Record
from qarig.wire_log.errors import RecordError
from qarig.wire_log.inspection.mending import mended
from qarig.wire_log.inspection.problem import Problem, interrupted
from qarig.wire_log.migrations import Migrator
from qarig.wire_log.replay.history import History
from qarig.wire_log.replay.kimi_cli import apply_cli_record, is_cli_record
from qarig.wire_log.replay.rules import RULES, PositionError
from qarig.wire_log.scanning import Damage, Whole, scan_doubtful
from qarig.wire_log.transcript import blobs_beside, file_chunks, file_format, has_references

_RUN_EVENTS = {
    "step.begin": "begin",
    "step.end": "end",
    "tool.call": "call",
    "tool.result": "result",
    "ToolCall": "call",
    "ToolResult": "result",
    "TurnBegin": "end",
    "TurnEnd": "end",
}


def references(piece: Whole) -> list[str]:
    urls: list[str] = []

    def note(url: str) -> str:
        urls.append(url)
        return url

    if has_references(piece):
        map_media(piece.record, note)
    return [url for url in urls if url.startswith(REFERENCE)]


def malformation(record: Record) -> str | None:
    """Why this record could be applied to no history at all."""
    kind = record.get("type")
    cli = apply_cli_record if is_cli_record(record) else None
    if rule := RULES.get(kind) if isinstance(kind, str) else cli:
        try:
            rule(History(), record)
        except RecordError as error:
            return None if isinstance(error, PositionError) else f"{kind or 'record'}: {error}"
    return None


class _Run:
    """The step and the tool calls that have begun and not ended."""

    def __init__(self) -> None:
        self._step: Problem | None = None
        self._calls: dict[str, Problem] = {}

    def see(self, piece: Whole) -> Iterator[Problem]:
        cli = is_cli_record(piece.record)
        looping = piece.record.get("type") == "context.append_loop_event"
        if not (cli or looping):
            return
        event = piece.record["message" if cli else "event"]
        body = (event.get("payload") or {}) if cli else event
        call_id = str(body.get("toolCallId") or body.get("tool_call_id") or body.get("id"))
        what = _RUN_EVENTS.get(str(event.get("type")))
        if what == "call":
            self._calls[call_id] = interrupted(piece, f"the tool call {call_id} has no result")
        elif what == "result":
            self._calls.pop(call_id, None)
        elif what:
            if what == "end":
                cut_short = body.get("finishReason") == "interrupted"
                self._step = interrupted(piece, "this step was stopped") if cut_short else None
            yield from self.end()
            self._step = interrupted(piece, "this step never ended") if what == "begin" else None

    def end(self) -> list[Problem]:
        calls, self._calls = list(self._calls.values()), {}
        return calls or ([self._step] if self._step else [])


def is_plain(record: Record) -> bool:
    """A quick way to tell that the commonest records are well formed and end no step or call."""
    kind = record.get("type")
    if kind == "context.append_message":
        message = record.get("message")
        if type(message) is not dict or type(message.get("role")) is not str:
            return False
        content = message.get("content")
        if type(content) is list:
            for part in content:
                if type(part) is not dict:
                    return False
        elif type(content) is not str:
            return False
        return not message.get("toolCalls")
    if kind == "context.append_loop_event" and type(event := record.get("event")) is dict:
        return event.get("type") == "content.part" and type(event.get("part")) is dict
    return type(kind) is str and kind not in RULES and kind != "metadata"


class Inspection:
    """Iterate for the problems. `records` counts the whole records seen so far."""

    def __init__(self, path: Path) -> None:
        self.records = 0
        self.format = file_format(path)
        self._path = path

    def __iter__(self) -> Iterator[Problem]:
        return self._in_wire_log() if self.format == "wire" else self._in_other()

    def _in_other(self) -> Iterator[Problem]:
        counted = -1
        for found in mended(self._path, self.format):
            if isinstance(found, Whole):
                # A record that `repair` would add has the place of the one that follows it.
                self.records += found.offset != counted
                counted = found.offset
            else:
                yield found if isinstance(found, Problem) else Problem.at(found, found.meaning)

    def _in_wire_log(self) -> Iterator[Problem]:
        blob_state = lru_cache(4096)(blobs_beside(self._path).state)
        run, migrate = _Run(), Migrator()
        for piece in scan_doubtful(file_chunks(self._path), is_plain, REFERENCE.encode()):
            if isinstance(piece, int):
                self.records += piece
                continue
            if isinstance(piece, Damage):
                yield Problem(piece.line, piece.offset, piece.meaning)
                continue
            self.records += 1
            for reference in references(piece):
                if (state := blob_state(reference)) != "whole":
                    name = excerpt(reference.rpartition(";")[2], 64)
                    yield Problem(piece.line, piece.offset, f"{state} blob: blobs/{name}")
            if reason := malformation(migrate(piece.record)):
                yield Problem(piece.line, piece.offset, f"malformed: {reason}")
            else:
                yield from run.see(piece)
        yield from run.end()
