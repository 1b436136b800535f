"""Reads a log file wherever it lies, saving all that can be saved. Never writes."""

import codecs
import logging
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import chain, takewhile
from pathlib import Path

from qarig.core.errors import UsageError
from qarig.wire_log.blobs import REFERENCE, Blobs
from qarig.wire_log.clients import claude_code, codex
from qarig.wire_log.clients.common import table
from qarig.wire_log.codec import Record
from qarig.wire_log.formats import Format, format_of
from qarig.wire_log.migrations import Migrator
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message
from qarig.wire_log.replay.numbering import renumbered
from qarig.wire_log.replay.rules import Rule
from qarig.wire_log.scanning import Damage, Whole, scan, scan_records
from qarig.wire_log.store.append_log import OnDamage, log_damage
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.storage import CHUNK

LOG_NAME = "wire.jsonl"
_REFERENCE = REFERENCE.encode()
_MOST_FORKS = 200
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


def plain_records(path: Path) -> Iterator[Record]:
    return scan_records(file_chunks(path), lambda _: None)


def file_format(path: Path, own_types: Container[str] = ()) -> Format:
    return format_of(plain_records(path), own_types)


def known_format(path: Path, own_types: Container[str] = ()) -> Format:
    if (found := file_format(path, own_types)) == "unknown":
        raise UsageError(
            f"{path} is JSON Lines, but no transcript of Claude Code, Codex or Kimi Code. "
            "`qa wire check`, `repair`, `redact` and `diff` still work on its lines"
        )
    return found


def _find_rollout(fork: Path, thread: str) -> Path | None:
    """Beside the fork, or anywhere in the `sessions` folder that holds it."""
    if not re.fullmatch(r"[\w-]+", thread):
        return None
    fork, name = fork.resolve(), f"rollout-*{thread}.jsonl"
    above = [folder for folder in fork.parents if folder.name.endswith("sessions")][:1]
    homes = [
        h for f in above for h in (f, f.with_name("sessions"), f.with_name("archived_sessions"))
    ]
    return next(chain(fork.parent.glob(name), *(home.rglob(name) for home in homes)), None)


def _with_parents(
    path: Path, records: Iterable[Record], warn: Callable[[str], object]
) -> Iterator[Record]:
    """A Codex fork holds only what came after it, and names the rollout that holds the rest."""

    def before(file: Path, end: int) -> Iterator[Record]:
        read = scan_records(file_chunks(file), lambda damage: warn(f"in {file.name}, {damage}"))
        return takewhile(lambda r: not (type(n := r.get("ordinal")) is int and n >= end), read)

    parts = [records]
    for _ in range(_MOST_FORKS):
        base = table(table(next(plain_records(path), {}).get("payload")).get("history_base"))
        if not isinstance(end := base.get(codex.FORK_END), int):
            break
        if not (parent := _find_rollout(path, thread := str(base.get("thread_id")))):
            warn(f"the earlier turns are missing: they are in the rollout of the thread {thread}")
            break
        parts.append(before(path := parent, end))
    return chain.from_iterable(reversed(parts))


def client_messages(
    path: Path,
    format: Format,
    records: Iterable[Record],
    warn: Callable[[str], object],
    *,
    running: bool = False,
    compacted: bool = True,
) -> list[Message]:
    """Without `compacted`, the turns that a summary replaced are still there."""
    if format == "Codex":
        records = _with_parents(path, records, warn)
    client = codex if format == "Codex" else claude_code
    found: list[Message] = client.messages(records, running=running, compacted=compacted)
    return found


def read_records(path: AnyPath, *, on_damage: OnDamage | None = None) -> Iterator[Record]:
    """Stream a transcript's records, migrated and with their media. Damage is logged."""
    file = log_path(path)
    return whole_records(scan(file_chunks(file)), blobs_beside(file), on_damage or log_damage(file))


def read_messages(
    path: AnyPath, *, types: Mapping[str, Rule] | None = None, on_damage: OnDamage | None = None
) -> list[Message]:
    """The conversation in a transcript of Claude Code, Codex or Kimi Code, as it would be sent.

    Raises `UsageError` for any other format.
    """
    file = log_path(path)
    format, records = known_format(file, types or ()), read_records(file, on_damage=on_damage)
    if format == "wire":
        return Context(records, types=types).messages
    log = logging.getLogger("qarig.wire_log")
    return client_messages(file, format, records, lambda text: log.warning("%s: %s", file, text))
