"""Writes one agent's transcript, and keeps the conversation that it amounts to."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from qarig.core.errors import UsageError
from qarig.wire_log.blobs import Blobs
from qarig.wire_log.codec import Record, decode, encode
from qarig.wire_log.errors import LogClosedError, RecordError
from qarig.wire_log.migrations import header
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message, as_message, expect, message, reminder
from qarig.wire_log.replay.rules import Rule
from qarig.wire_log.scanning import scan
from qarig.wire_log.store.append_log import AppendLog, OnDamage, log_damage
from qarig.wire_log.store.async_log import AsyncAppendLog
from qarig.wire_log.transcript import LOG_NAME, AnyPath, read_records, whole_records


def _now() -> int:
    return time.time_ns() // 1_000_000


class Recorder:
    """Becomes the one writer of `<scope>/<key>`, and restores what is there.

    `clock` gives epoch milliseconds. `types` is as for `Context`. Threads can share a recorder.
    """

    def __init__(
        self,
        log: AppendLog | AsyncAppendLog,
        scope: str,
        *,
        key: str = LOG_NAME,
        agent_id: str | None = None,
        types: Mapping[str, Rule] | None = None,
        clock: Callable[[], int] = _now,
        on_damage: OnDamage | None = None,
    ) -> None:
        self._log = log.sync if isinstance(log, AsyncAppendLog) else log
        self._scope, self._key, self._clock = scope, key, clock
        self._stamp = {"agentId": agent_id} if agent_id else {}
        self._types = dict(types or {})
        self._blobs = Blobs(self._log.storage, scope)
        self._on_damage = on_damage or log_damage(f"{scope}/{key}")
        self._lock = threading.RLock()
        self._started = self._closed = False
        self._log.claim(scope, key)
        try:
            self.restore(self.records())
        except BaseException:
            self._log.release(scope, key)
            raise

    @classmethod
    def open(cls, path: AnyPath, **options: Any) -> Self:
        """A recorder for a `.jsonl` file, or for `wire.jsonl` in a folder. Either may be new."""
        path = Path(path).resolve()
        is_file = path.is_file() or (path.suffix.lower() == ".jsonl" and not path.is_dir())
        file = path if is_file else path / LOG_NAME
        return cls(AppendLog(file.parent), "", key=file.name, **options)

    @property
    def messages(self) -> list[Message]:
        """A copy of what a model would be sent now."""
        with self._lock:
            return self._context.messages

    @property
    def state(self) -> dict[str, Any]:
        """What record types of your own have put in `History.state`."""
        return self._context.state

    def records(self) -> Iterator[Record]:
        """Stream this log's records, migrated and with their media."""
        pieces = scan(self._log.chunks(self._scope, self._key))
        return whole_records(pieces, self._blobs, self._on_damage)

    def restore(self, source: Iterable[Record] | AnyPath) -> None:
        """Replace the conversation in memory with that of these records or this file.

        Nothing is written, so this log does not come to hold them.
        """
        records = read_records(source) if isinstance(source, str | os.PathLike) else source
        with self._lock:
            self._context = Context(records, types=self._types)

    def register(self, kind: str, rule: Rule) -> None:
        """Add a record type. This log is replayed again, so earlier records of the type count."""
        with self._lock:
            if kind in self._types:
                raise UsageError(f"the record type {kind!r} is already registered")
            self._context = Context(self.records(), types={**self._types, kind: rule})
            self._types[kind] = rule

    def record(self, kind: str, /, *args: object, **payload: object) -> None:
        """Stamp a record, apply it and log it. If this raises, none of that happened."""
        if expect(kind, str, "a record's type") == "metadata" or "type" in payload:
            raise RecordError("the recorder writes the header and each record's 'type' itself")
        arguments = {"args": args} if args else {}
        with self._lock:
            if self._closed:
                raise LogClosedError(f"cannot record {kind}: the recorder is closed")
            given = {"type": kind, **self._stamp, **arguments, **payload}
            given.setdefault("time", self._clock())
            # The context gets what a restore would read, and nothing that the caller can change.
            record = decode(encode(given)) or {}
            if not self._started:
                stored = self._log.read(self._scope, self._key, on_damage=lambda _: None)
                if next(stored, None) is None:
                    self._write(header(self._clock()))
                self._started = True
            self._write(record)

    def append_message(self, role: str | Message, content: object = None, **fields: Any) -> None:
        """A whole message, or a role with text or parts and fields such as `toolCallId`."""
        new = message(role, content, **fields) if isinstance(role, str) else role
        self.record("context.append_message", message=as_message(new))

    def append_loop_event(self, event: Record) -> None:
        """`step.begin`, `content.part`, `tool.call`, `tool.result` or `step.end`."""
        self.record("context.append_loop_event", event=event)

    def append(self, first: Message, *more: Message) -> None:
        """Whole messages, in one operation record."""
        self.record("context.append", first, *more)

    def append_system_reminder(self, text: str, origin: Record) -> Message:
        """Log the trimmed text, and return the wrapped message that the conversation gains."""
        self.record("context.append_system_reminder", text.strip(), origin)
        return reminder(text, origin)

    def replace(self, index: int, new: Message) -> None:
        self.record("context.replace", index, new)

    def remove(self, *indexes: int) -> None:
        """One after another: each index counts in what the one before it left."""
        self.record("context.remove", [{"index": index} for index in indexes])

    def clear(self) -> None:
        self.record("context.clear")

    def undo(self, *, count: int = 1) -> None:
        """Go back to before the `count`-th last prompt, unless a summary has replaced it.

        Kimi Code 2.11 follows this only if each of those prompts has a `turn.prompt` record.
        """
        self.record("context.undo", count=count)

    def compact(self, summary: str, *, count: int | None = None) -> None:
        """Put a summary in place of the first `count` messages, or of all."""
        with self._lock:
            count = len(self.messages) if count is None else count
            self.record("context.apply_compaction", summary=summary, compactedCount=count)

    def flush(self) -> None:
        """Return once everything recorded is on disk."""
        self._log.flush()

    async def aflush(self) -> None:
        await asyncio.to_thread(self.flush)

    def close(self) -> None:
        """Flush, and let other writers have the log. The `AppendLog` stays open."""
        with self._lock:
            self._log.release(self._scope, self._key)
            self._closed = True

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _write(self, record: Record) -> None:
        self._context.apply(record)
        try:
            self._log.append(self._scope, self._key, self._blobs.offload(record))
        except BaseException:
            self._context.retract()
            raise
