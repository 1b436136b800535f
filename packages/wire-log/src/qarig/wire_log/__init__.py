"""Agent transcripts that survive crashes, in Kimi Code's `wire.jsonl` format."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.wire_log.codec import Record
    from qarig.wire_log.errors import (
        LogClosedError,
        LogLockedError,
        LogNameError,
        LogVersionError,
        RecordError,
        StorageError,
    )
    from qarig.wire_log.faulty import FaultyStorage, SimulatedCrash
    from qarig.wire_log.golden import assert_transcript
    from qarig.wire_log.harness.harness import StoreHarness
    from qarig.wire_log.recorder import Recorder
    from qarig.wire_log.replay.context import Context
    from qarig.wire_log.replay.history import History
    from qarig.wire_log.replay.messages import Message, text_of
    from qarig.wire_log.scanning import Damage
    from qarig.wire_log.settings import WireSettings
    from qarig.wire_log.store.append_log import AppendLog
    from qarig.wire_log.store.async_log import AsyncAppendLog
    from qarig.wire_log.store.files import FileStorage
    from qarig.wire_log.store.memory import MemoryStorage
    from qarig.wire_log.store.storage import Handle, Storage
    from qarig.wire_log.suite import SUITE
    from qarig.wire_log.transcript import read_messages, read_records
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "SUITE",
    "AppendLog",
    "AsyncAppendLog",
    "Context",
    "Damage",
    "FaultyStorage",
    "FileStorage",
    "Handle",
    "History",
    "LogClosedError",
    "LogLockedError",
    "LogNameError",
    "LogVersionError",
    "MemoryStorage",
    "Message",
    "Record",
    "RecordError",
    "Recorder",
    "SimulatedCrash",
    "Storage",
    "StorageError",
    "StoreHarness",
    "WireSettings",
    "assert_transcript",
    "read_messages",
    "read_records",
    "text_of",
]
