"""Reads a log file wherever it lies, saving all that can be saved. Never writes."""

import codecs
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from qarig.core.errors import UsageError
from qarig.wire_log.blobs import REFERENCE, Blobs
from qarig.wire_log.codec import Record
from qarig.wire_log.migrations import Migrator
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message
from qarig.wire_log.replay.numbering import renumbered
from qarig.wire_log.replay.rules import Rule
from qarig.wire_log.scanning import Damage, Whole, scan
from qarig.wire_log.store.append_log import OnDamage, log_damage
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.storage import CHUNK

LOG_NAME = "wire.jsonl"
_REFERENCE = REFERENCE.encode()
AnyPath = str | os.PathLike[str]


def log_path(path: AnyPath) -> Path:
    """The file itself, or the log in an agent's folder or in a session's."""
    if not (path := Path(path)).is_dir():
        return path
    main = path / "agents" / "main" / LOG_NAME
    return main if main.exists() and not (path / LOG_NAME).exists() else path / LOG_NAME


def not_a_log(path: Path) -> UsageError:
    return UsageError(
        f"{path} holds no whole record. A wire log has one JSON object on each line, "
        "not an array or indented JSON"
    )


def blobs_beside(path: Path) -> Blobs:
    return Blobs(FileStorage(path.resolve().parent), "")


def file_chunks(path: Path) -> Iterator[bytes]:
    """The file as UTF-8, also when PowerShell has saved it as UTF-16."""
    try:
        with path.open("rb") as file:
            first = file.read(CHUNK)
            chunks = chain([first], iter(lambda: file.read(CHUNK), b""))
            if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                yield from map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
            else:
                yield from chunks
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def has_references(piece: Whole) -> bool:
    return piece.raw.rfind(_REFERENCE) >= 0


def whole_records(
    pieces: Iterable[Whole | Damage], blobs: Blobs, on_damage: OnDamage
) -> Iterator[Record]:
    """Migrated, with their media, and with branches that point at the right records."""
    migrate = Migrator()
    for piece in renumbered(pieces):
        if isinstance(piece, Damage):
            on_damage(piece)
        else:
            yield migrate(blobs.restore(piece.record) if has_references(piece) else piece.record)


def read_records(path: AnyPath, *, on_damage: OnDamage | None = None) -> Iterator[Record]:
    """Stream a transcript's records, migrated and with their media. Damage is logged."""
    file = log_path(path)
    return whole_records(scan(file_chunks(file)), blobs_beside(file), on_damage or log_damage(file))


def read_messages(
    path: AnyPath, *, types: Mapping[str, Rule] | None = None, on_damage: OnDamage | None = None
) -> list[Message]:
    """The conversation in a transcript, as a model would be sent it."""
    return Context(read_records(path, on_damage=on_damage), types=types).messages
