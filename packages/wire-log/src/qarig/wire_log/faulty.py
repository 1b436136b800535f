"""A storage that fails when and how a test says."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from qarig.core.errors import UsageError, suggest
from qarig.wire_log.store.memory import MemoryStorage
from qarig.wire_log.store.storage import Handle, Storage

Step = Literal["open", "write", "sync", "truncate", "rename", "remove", "sync_scope"]


class SimulatedCrash(BaseException):
    """The process died here. No `except Exception` survives that, and no later step happens."""


@dataclass
class _Fault:
    step: str
    after: int
    times: float
    code: int


class FaultyStorage:
    """Wraps a storage, by default a new one in memory. `steps` lists what was asked of it."""

    def __init__(self, *, inner: Storage | None = None) -> None:
        self.inner: Storage = inner or MemoryStorage()
        self.steps: list[str] = []
        self._crashed = False
        self._handles: list[_FaultyHandle] = []
        self._faults: list[_Fault] = []
        self._most: int | None = None
        self._room: int | None = None
        self._last_step: int | None = None

    def short_writes(self, *, most: int = 1) -> None:
        """Each write takes at most this many bytes, and says so."""
        self._most = most

    def disk_full(self, *, after: int = 0) -> None:
        """Take this many more bytes, then fail with ENOSPC."""
        self._room = after

    def fail(
        self, step: Step, *, after: int = 0, times: int | None = 1, code: int = errno.EIO
    ) -> None:
        """Let `after` such steps pass, then fail `times` of them, or all.

        A failed `sync` zeroes the bytes that it was to save, as Linux may, so only writing them
        again brings them back.
        """
        if step not in get_args(Step):
            raise UsageError(f"there is no step {step!r}; {suggest(step, get_args(Step))}")
        self._faults.append(_Fault(step, after, float("inf") if times is None else times, code))

    def crash(self, *, after: int = 0) -> None:
        """Let this many more steps pass, then raise `SimulatedCrash` from every later one."""
        self._last_step = len(self.steps) + after

    def heal(self) -> None:
        """Remove every fault. A crash that has happened stays: see `restart`."""
        self._faults.clear()
        self._most = self._room = self._last_step = None

    def restart(self, *, unsynced: float = 0.0) -> "FaultyStorage":
        """What the next process finds. In memory, that is as after a power cut.

        `unsynced` is the share of unsynced bytes that survive. At 1, only the process died.
        """
        self._crashed = True
        for handle in list(self._handles):
            handle.close()
        if isinstance(self.inner, MemoryStorage):
            return FaultyStorage(inner=self.inner.after_crash(unsynced=unsynced))
        return FaultyStorage(inner=self.inner)

    def open(self, scope: str, key: str) -> Handle:
        self._take("open")
        self._handles.append(handle := _FaultyHandle(self, self.inner.open(scope, key)))
        return handle

    def read(self, scope: str, key: str) -> Iterator[bytes]:
        return self.inner.read(scope, key)

    def rename(self, scope: str, key: str, to: str) -> None:
        self._take("rename")
        self.inner.rename(scope, key, to)

    def remove(self, scope: str, key: str) -> None:
        self._take("remove")
        self.inner.remove(scope, key)

    def sync_scope(self, scope: str) -> None:
        self._take("sync_scope")
        self.inner.sync_scope(scope)

    def _take(self, step: Step) -> None:
        if self._crashed or len(self.steps) == self._last_step:
            self._crashed = True
            raise SimulatedCrash(f"crashed before step {len(self.steps) + 1}, a {step}")
        self.steps.append(step)
        for fault in self._faults:
            if fault.step != step:
                continue
            fault.after -= 1
            if fault.after < 0 and fault.times > 0:
                fault.times -= 1
                raise OSError(fault.code, os.strerror(fault.code))

    def _accepted(self, size: int) -> int:
        size = min(size, size if self._most is None else self._most)
        if self._room is None:
            return size
        if not self._room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        size = min(size, self._room)
        self._room -= size
        return size


class _FaultyHandle:
    def __init__(self, storage: FaultyStorage, inner: Handle) -> None:
        self._storage, self._inner = storage, inner
        self._synced = inner.size()

    def size(self) -> int:
        return self._inner.size()

    def read_at(self, offset: int, size: int) -> bytes:
        return self._inner.read_at(offset, size)

    def write(self, data: memoryview) -> int:
        self._storage._take("write")
        return self._inner.write(data[: self._storage._accepted(len(data))])

    def sync(self) -> None:
        try:
            self._storage._take("sync")
        except OSError:
            lost = self.size() - self._synced
            self._inner.truncate(self._synced)
            self._inner.write(memoryview(bytes(lost)))
            raise
        self._inner.sync()
        self._synced = self.size()

    def truncate(self, size: int) -> None:
        self._storage._take("truncate")
        self._inner.truncate(size)
        self._synced = min(self._synced, size)

    def close(self) -> None:
        if self in self._storage._handles:
            self._storage._handles.remove(self)
            self._inner.close()
