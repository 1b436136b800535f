"""Splits a log's bytes into whole records and damage, as a stream. Does no I/O.

Invariant: every byte but a BOM and white space ends up in exactly one `Whole` or `Damage`.
"""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import orjson

from qarig.wire_log.codec import LARGEST_RECORD, Record, decode, may_hold_huge_integer

_MEANINGS = {
    "torn": "{size} bytes are not a whole record",
    "glued": "a record starts in the middle of the line",
    "nul": "a run of {size} NUL bytes",
}
_RUNS = re.compile(rb"\0+|[^\0]+")
_OPENING = re.compile(r'\{\s*"')
_NEXT_MARK = re.compile(r"\s*(.?)", re.DOTALL)
_EXTENT = json.JSONDecoder(parse_int=str, parse_float=str)
_MOST_FALSE_STARTS = 500
"""Each may cost a pass over the line, so the search gives up here to stay linear."""


class Whole(NamedTuple):
    line: int
    offset: int
    raw: bytes
    record: Record
    after_bom: bool = False


@dataclass(frozen=True)
class Damage:
    """Bytes that are no record. `line` counts from 1 and `offset` from 0."""

    kind: Literal["torn", "glued", "nul"]
    line: int
    offset: int
    raw: bytes
    """Empty for `glued`, where only a line break is missing."""

    @property
    def meaning(self) -> str:
        return f"{self.kind}: {_MEANINGS[self.kind].format(size=len(self.raw))}"

    def __str__(self) -> str:
        return f"line {self.line}, byte {self.offset}: {self.meaning}"


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only where no record can continue."""
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\0") + 1
        if not cut and size > LARGEST_RECORD:
            cut = len(chunk)
        if cut:
            yield b"".join([*held, chunk[:cut]])
            held, size = [], 0
        held.append(chunk[cut:])
        size += len(chunk) - cut
    if size:
        yield b"".join(held)


def _is_top_level(record: Record) -> bool:
    """Whether this has the marks of a record, which parts and events inside one lack."""
    kind = record.get("type")
    if not isinstance(kind, str):
        return "timestamp" in record and "message" in record
    if "sessionId" in record or ("timestamp" in record and "payload" in record):
        return True
    return "time" in record or "protocol_version" in record or kind.startswith("context.")


def _find_records(data: bytes, *, starts_line: bool) -> Iterator[tuple[int, int, Record]]:
    """The whole records among other bytes, but not the objects inside a torn one."""
    # In Latin-1 each character is a byte, and a character that was cut in half does no harm.
    text = data.decode("latin-1")
    position = last_end = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, position)):
        start = opening.start()
        try:
            position = _EXTENT.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            position, false_starts = start + 1, false_starts + 1
            continue
        if (record := decode(data[start:position])) is None:
            continue
        before = text[max(last_end, start - 64) : start].rstrip()[-1:]
        after = _NEXT_MARK.match(text, position)
        continues = after is not None and after[1] in (",", "]", "}")
        if continues and (before or not (starts_line or last_end)):
            continue
        if before in (":", "[", ",") and not _is_top_level(record):
            continue
        last_end = position
        yield start, position, record


def _salvage(raw: bytes, line: int, offset: int) -> Iterator[Whole | Damage]:
    for run in _RUNS.finditer(raw):
        data, base, done = run[0], offset + run.start(), 0
        if data[0] == 0:
            yield Damage("nul", line, base, data)
            continue
        for start, end, record in _find_records(data, starts_line=run.start() == 0):
            if data[done:start].strip():
                yield Damage("torn", line, base + done, data[done:start])
            elif done:
                yield Damage("glued", line, base + start, b"")
            yield Whole(line, base + start, data[start:end], record)
            done = end
        if data[done:].strip():
            yield Damage("torn", line, base + done, data[done:])


def _scan_lines(lines: list[bytes], first: int, offset: int) -> Iterator[Whole | Damage]:
    for line, whole_line in enumerate(lines, first):
        # Not only on line 1: files that were joined with `cat` have a BOM at each seam.
        raw = whole_line.removeprefix(BOM_UTF8)
        start = offset + len(whole_line) - len(raw)
        offset += len(whole_line) + 1
        if not raw or raw.isspace():
            continue
        if (record := decode(raw)) is not None:
            yield Whole(line, start, raw.strip(), record, len(raw) < len(whole_line))
        else:
            yield from _salvage(raw.removesuffix(b"\r"), line, start)


def scan(chunks: Iterable[bytes]) -> Iterator[Whole | Damage]:
    """Every record and all damage, in order, each with its place."""
    line, offset = 1, 0
    for block in _blocks(chunks):
        lines = block.split(b"\n")
        yield from _scan_lines(lines, line, offset)
        line, offset = line + len(lines) - 1, offset + len(block)


def scan_doubtful(
    chunks: Iterable[bytes], is_plain: Callable[[Record], bool], mark: bytes
) -> Iterator[Whole | Damage | int]:
    """As `scan`, but plain records are only counted, unless `mark` is near. Numbers may round."""
    line, offset, loads = 1, 0, orjson.loads
    for block in _blocks(chunks):
        lines, plain, unmarked = io.BytesIO(block), 0, block.rfind(mark) < 0
        for number, raw in enumerate(lines, line):
            try:
                record = loads(raw)
            except orjson.JSONDecodeError:
                record = None
            if unmarked and type(record) is dict and is_plain(record):
                plain += 1
            else:
                start = offset + lines.tell() - len(raw)
                yield from _scan_lines([raw.removesuffix(b"\n")], number, start)
        yield plain
        line, offset = number + block.endswith(b"\n"), offset + len(block)


def scan_records(
    chunks: Iterable[bytes], on_damage: Callable[[Damage], object]
) -> Iterator[Record]:
    """The records that `scan` finds, faster: places are worked out only near damage."""
    line, offset, loads = 1, 0, orjson.loads
    for block in _blocks(chunks):
        # Iterating finds line ends with memchr, which `split` does not.
        lines, rest = io.BytesIO(block), b""
        if not may_hold_huge_integer(block):
            for raw in lines:
                try:
                    record = loads(raw)
                except orjson.JSONDecodeError:
                    record = None
                if type(record) is not dict:
                    rest = raw
                    break
                line += 1
                yield record
        offset += len(block)
        if rest := rest + lines.read():
            for piece in _scan_lines(rest.split(b"\n"), line, offset - len(rest)):
                if isinstance(piece, Whole):
                    yield piece.record
                else:
                    on_damage(piece)
            line += rest.count(b"\n")
