"""Writes a repaired copy of a log. What cannot be in it goes to a file beside it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from qarig.core.errors import UsageError
from qarig.wire_log.blobs import MISSING, REFERENCE, map_media
from qarig.wire_log.codec import Record, encode
from qarig.wire_log.formats import Format
from qarig.wire_log.inspection.check import malformation, references
from qarig.wire_log.inspection.mending import mended
from qarig.wire_log.inspection.problem import Problem
from qarig.wire_log.inspection.redaction import Hide, Redactor
from qarig.wire_log.migrations import Migrator
from qarig.wire_log.replay.numbering import renumbered
from qarig.wire_log.scanning import Damage, Whole, scan
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.storage import CHUNK, staged, storage_errors, write_file
from qarig.wire_log.transcript import blobs_beside, file_chunks, file_format, not_a_log

_SET_ASIDE_HEADER = b"# qarig.set-aside/1\n"


@dataclass
class Outcome:
    out: Path
    format: Format
    records: int = 0
    changed: int = 0
    lost: int = 0
    """Pieces that were set aside."""
    set_aside: Path | None = None
    backup: Path | None = None


def unused_name(path: Path, tag: str, *, keep_suffix: bool = False) -> Path:
    """`wire.jsonl.bak`, then `wire.jsonl.bak2`: an earlier result is never overwritten."""
    stem, suffix = (path.stem, path.suffix) if keep_suffix else (path.name, "")
    names = (path.with_name(f"{stem}.{tag}{n if n > 1 else ''}{suffix}") for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


class _Copy:
    def __init__(self, source: Path, out: Path, hide: Hide | None, aside: IO[bytes]) -> None:
        self.outcome = Outcome(out, file_format(source))
        self._source, self._hide, self._aside = source, hide, aside
        self._blobs, self._new_blobs = blobs_beside(source), blobs_beside(out)

    def lines(self) -> Iterator[bytes]:
        records = (piece.record for piece in self._pieces() if isinstance(piece, Whole))
        redact = Redactor(records, self._hide) if self._hide else None
        migrate, damaged, is_wire = Migrator(), False, self.outcome.format == "wire"
        for piece in self._pieces():
            if isinstance(piece, Damage):
                self._set_aside(piece, piece.kind, piece.raw)
                damaged = True
                continue
            record = self._with_media(piece) if is_wire else piece.record
            if is_wire and malformation(migrate(record)):
                self._set_aside(piece, "malformed", piece.raw)
                # It keeps its line, since branches count lines.
                record = {"type": "qarig.set_aside", "line": piece.line}
            record = redact(self.outcome.records, record) if redact else record
            same = bool(piece.raw) and record == piece.record
            self.outcome.records += 1
            self.outcome.changed += not same
            # A repeated key could hide a secret in the bytes, so redaction never reuses them.
            yield piece.raw + b"\n" if same and not redact else encode(record)
        if damaged and not self.outcome.records:
            raise not_a_log(self._source)

    def _pieces(self) -> Iterator[Whole | Damage]:
        if self.outcome.format == "wire":
            return renumbered(scan(file_chunks(self._source)))
        found = mended(self._source, self.outcome.format)
        return (piece for piece in found if not isinstance(piece, Problem))

    def _with_media(self, piece: Whole) -> Record:
        def carry_over(url: str) -> str:
            if not url.startswith(REFERENCE):
                return url
            if (whole := self._blobs.load(url)) == MISSING:
                self._set_aside(piece, f"{self._blobs.state(url)} blob", ascii(url).encode())
            return self._new_blobs.store(whole)

        record: Record = map_media(piece.record, carry_over) if references(piece) else piece.record
        return record

    def _set_aside(self, piece: Whole | Damage, why: str, raw: bytes) -> None:
        if raw and self._hide:
            raw = self._hide(raw.decode("utf-8", "surrogateescape")).encode(
                "utf-8", "surrogateescape"
            )
        if raw:
            self.outcome.lost += 1
            place = f"# line {piece.line}, byte {piece.offset}, {len(raw)} bytes: {why}\n"
            self._aside.write(place.encode() + raw + b"\n")


def rewrite_log(source: Path, out: Path, *, hide: Hide | None = None) -> Outcome:
    """Repair, and with `hide` also redact. If `out` is `source`, the original becomes a backup."""
    if not source.is_file():
        raise UsageError(f"cannot read {source}: there is no such file")
    in_place = out.resolve() == source.resolve()
    if not in_place and os.path.lexists(out):
        raise UsageError(f"{out} exists; name a new file")
    out = out.resolve() if out.is_symlink() else out
    storage = FileStorage(out.parent)
    with storage_errors("write", "", str(out)), ExitStack() as stack:
        if in_place:
            stack.enter_context(closing(storage.open("", out.name)))
        before = source.stat().st_size
        aside = stack.enter_context(TemporaryFile())
        copy = _Copy(source, out, hide, aside)
        outcome = copy.outcome
        with staged(storage, "", out.name, copy.lines()) as (name, handle):
            if outcome.lost:
                outcome.set_aside = unused_name(out, "set-aside")
                aside.seek(0)
                pieces = chain([_SET_ASIDE_HEADER], iter(lambda: aside.read(CHUNK), b""))
                write_file(storage, "", outcome.set_aside.name, pieces)
            if in_place:
                outcome.backup = _back_up(storage, out, before)
            storage.rename("", name, out.name)
        handle.close()
        storage.sync_scope("")
    return outcome


def _back_up(storage: FileStorage, path: Path, size: int) -> Path:
    backup = unused_name(path, "bak")
    write_file(storage, "", backup.name, storage.read("", path.name))
    # Other programs take no lock on their logs.
    if path.stat().st_size != size:
        with suppress(OSError):
            backup.unlink()
        raise UsageError(f"{path} is still being written; stop its agent first")
    return backup
