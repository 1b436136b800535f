"""One pass serves `check` and `repair` of a client's transcript, so that they cannot disagree."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from qarig.wire_log.formats import Format
from qarig.wire_log.inspection import claude_code, codex
from qarig.wire_log.inspection.problem import Problem
from qarig.wire_log.scanning import Damage, Whole, scan
from qarig.wire_log.transcript import file_chunks, plain_records

_MENDERS: dict[str, type[claude_code.Mender | codex.Mender]] = {
    "Claude Code": claude_code.Mender,
    "Codex": codex.Mender,
}


def mended(path: Path, format: Format) -> Iterator[Whole | Damage | Problem]:
    """The problems, among the pieces of a sound file. A new or changed record has no `raw`."""
    if format not in _MENDERS:
        yield from scan(file_chunks(path))
        return
    mender = _MENDERS[format](plain_records(path))
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            yield Problem(1, 0, f"encoding: the file is UTF-16, and {format} reads only UTF-8")
        for piece in scan(file_chunks(path)):
            if isinstance(piece, Damage):
                yield piece
                continue
            if piece.after_bom:
                where = piece.offset - len(codecs.BOM_UTF8)
                yield Problem(piece.line, where, f"BOM: {format} never writes a byte order mark")
            for found in mender.see(piece):
                if isinstance(found, Problem):
                    yield found
                else:
                    yield piece if found is piece.record else piece._replace(raw=b"", record=found)
    yield from mender.end()
