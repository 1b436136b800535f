"""Reads a log for a command, which warns of damage and goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qarig.core import UsageError
from qarig.core.reports.terminal import say
from qarig.wire_log.blobs import MISSING, map_media
from qarig.wire_log.clients.common import table
from qarig.wire_log.codec import DEEPEST, Record
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message
from qarig.wire_log.transcript import (
    client_messages,
    known_format,
    log_path,
    not_a_log,
    read_records,
)

MOST_SHOWN = 200


@contextmanager
def nesting_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise UsageError(f"{path} has a record that is nested over {DEEPEST} levels deep") from None


def _unless_compaction(record: Record) -> Record:
    """An empty record keeps the line, since branches count lines."""
    kind = record.get("type") or table(record.get("message")).get("type")
    return {} if kind in ("context.apply_compaction", "CompactionEnd") else record


class Reader:
    """Reads all that can be saved, and says on stderr, once each, what could not."""

    def __init__(self, file: Path) -> None:
        self.path = log_path(file)
        self.warnings: list[str] = []

    def warn(self, problem: object) -> None:
        if str(problem) not in self.warnings and len(self.warnings) <= MOST_SHOWN:
            full = len(self.warnings) == MOST_SHOWN
            self.warnings.append("more damage; `qa wire check` counts it" if full else str(problem))
            say(f"warning: {self.path}: {self.warnings[-1]}", style="yellow", err=True)

    def records(self) -> Iterator[Record]:
        found = False
        for record in read_records(self.path, on_damage=self.warn):
            found = True
            yield record
        if self.warnings and not found:
            raise not_a_log(self.path)
        if not found:
            self.warn("the file is empty")

    def messages(self, *, compacted: bool = True) -> list[Message]:
        """Without `compacted`, the turns that a summary replaced are still there."""
        format, records = known_format(self.path), self.records()
        with nesting_errors(self.path):
            if format != "wire":
                return client_messages(self.path, format, records, self.warn, compacted=compacted)
            context = Context(records if compacted else map(_unless_compaction, records))
            messages: list[Message] = map_media(context.messages, self._note_missing)
        for number, reason in context.skipped.items():
            self.warn(f"record {number} was skipped: {reason}")
        return messages

    def _note_missing(self, url: str) -> str:
        if url == MISSING:
            self.warn("a blob is missing or altered, so its media is left out")
        return url
