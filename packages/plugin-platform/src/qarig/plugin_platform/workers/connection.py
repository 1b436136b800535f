"""One life of one worker.

Invariants: a call leaves `pending` only when the worker answers it or is dead, so the worker never
runs more than it may; and each call's future is settled once, by whichever comes first.
"""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarig.core.sanitize import excerpt
from qarig.plugin_platform import errors
from qarig.plugin_platform.host_api.dispatch import Bridge
from qarig.plugin_platform.ipc import Channel, EncodingError, encode
from qarig.plugin_platform.workers.process import InProcess, OwnProcess

_TICK = 0.05
_TICKS_PER_TREE_SAMPLE = 10
_SAMPLES_OF_GRACE = 4
"""A worker may be over its memory for so many ticks, unless it is at `_FAR_OVER` times as much."""
_FAR_OVER = 3
_CANCEL_GRACE = 1.0
_MOST_HOST_CALLS = 1024
_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 2000, 8000
_FAILURES: dict[str, type[errors.PluginError]] = {
    "handler": errors.PluginHandlerError,
    "denied": errors.PluginPermissionError,
    "encoding": errors.PluginEncodingError,
    "crash": errors.PluginCrashError,
}


@dataclass(slots=True, eq=False)
class Call:
    number: int
    label: str
    correlation_id: str
    frame: bytes
    seconds: float
    future: asyncio.Future[Any]
    deadline: float = 0.0

    def fail(self, kind: type[errors.PluginError], plugin: str, why: str, **details: Any) -> None:
        if not self.future.done():
            text = f"{self.label} {why}"
            error = kind(plugin, text, correlation_id=self.correlation_id, details=details)
            self.future.set_exception(error)


class Connection:
    def __init__(
        self,
        bridge: Bridge,
        freed: Callable[[], None],
        *,
        in_process: bool,
        python: Path | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.process = InProcess() if in_process else OwnProcess(python)
        self.pending: dict[int, Call] = {}
        self.overdue: set[int] = set()
        """Calls that were told to stop and have not. Until they do, no other is sent."""
        self.served = False
        self.ending: asyncio.Task[None] | None = None
        self.reason = ""
        self.ready = asyncio.Event()
        self.ended = asyncio.Event()
        self._bridge, self._freed, self._timed = bridge, freed, not in_process
        self._key = bridge.descriptor.key
        self._megabytes = bridge.descriptor.manifest.runtime.memory_mb
        self._channel = Channel(self._receive, self._lost)
        self._host_calls: dict[int, asyncio.Task[None]] = {}
        self._allowance = float("inf")
        self._ticks = self._samples_over = self._children_memory = self._unread = 0
        self._sampling: asyncio.Future[int] | None = None

    async def open(self) -> None:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                await self.process.start(self._key, theirs)
        except BaseException:
            ours.close()
            raise
        try:
            await self._loop.connect_accepted_socket(lambda: self._channel, ours)
        except BaseException:
            ours.close()
            await self.close()
            raise
        self._tick()

    def send(self, call: Call) -> None:
        call.deadline = time.monotonic() + call.seconds
        self._channel.send(call.frame, more=bool(self.pending))
        call.frame = b""
        self.pending[call.number] = call

    def cancel(self, call: Call) -> None:
        if call.number in self.pending:
            self._channel.send(encode(["cancel", call.number]))

    async def close(self) -> None:
        self._end(errors.PluginUnavailableError, "was cut short, because the plugin was stopped")
        assert self.ending
        await asyncio.shield(self.ending)

    def _end(self, kind: type[errors.PluginError], why: str | None) -> None:
        self.ending = self.ending or self._loop.create_task(self._clean_up(kind, why))

    def _end_for_memory(self) -> None:
        self._end(errors.PluginMemoryError, f"passed the memory limit of {self._megabytes} MB")

    async def _clean_up(self, kind: type[errors.PluginError], why: str | None) -> None:
        try:
            for task in self._host_calls.values():
                task.cancel()
            how = await self.process.end(by_itself=why is None)
            self.reason = why or f"got no answer: the worker {how}"
            await asyncio.gather(*self._host_calls.values(), return_exceptions=True)
        finally:
            self._channel.close()
            for call in self.pending.values():
                call.fail(kind, self._key, self.reason)
            self.pending.clear()
            self.ready.set()
            self.ended.set()

    def _lost(self, fault: Exception | None) -> None:
        why = "got no answer: the worker sent garbage" if fault else None
        self._end(errors.PluginCrashError, why)

    def _receive(self, message: list[Any]) -> None:
        kind = message[0]
        if self.ending:
            return
        if kind == "done" or kind == "fail":
            self._settle(self.pending[message[1]], message)
        elif kind == "host":
            self._host_calls[message[1]] = self._loop.create_task(self._serve(*message[1:]))
        elif kind == "drop":
            if task := self._host_calls.get(message[1]):
                self._loop.call_soon(task.cancel)
        elif kind == "missed":
            self._bridge.note_undeclared(message[1], message[2])
        elif kind == "hello":
            self._allowance = self.process.memory() + (self._megabytes << 20)
            self.ready.set()
        else:
            raise ValueError(kind)

    def _settle(self, call: Call, message: list[Any]) -> None:
        if message[0] == "done":
            self.served = True
            if not call.future.done():
                call.future.set_result(message[2])
        elif message[2] == "memory":
            return self._end_for_memory()
        else:
            why, details = excerpt(message[3], _LONGEST_MESSAGE), message[4]
            if "traceback" in details:
                details["traceback"] = excerpt(details["traceback"], _LONGEST_TRACEBACK, end=True)
            call.fail(_FAILURES[message[2]], self._key, why, **details)
            if message[2] == "crash":
                self._end(errors.PluginCrashError, f"got no answer: the worker {why}")
        del self.pending[call.number]
        self.overdue.discard(call.number)
        return self._freed()

    async def _serve(self, number: int, *request: Any) -> None:
        try:
            answer = {"ok": False, "code": "busy", "message": "too many host calls at once"}
            if len(self._host_calls) <= _MOST_HOST_CALLS:
                answer = await self._bridge.answer(*request)
            try:
                frame = encode(["answer", number, answer, self._bridge.time()])
            except EncodingError as error:
                answer = {"ok": False, "code": "failed", "message": f"cannot be sent: {error}"}
                frame = encode(["answer", number, answer, self._bridge.time()])
            self._channel.send(frame)
        finally:
            self._host_calls.pop(number, None)

    def _tick(self) -> None:
        """One timer serves every limit, which spares each call a timer of its own."""
        if self.ending:
            return
        if self.process.exited:
            # A forked child may hold the socket open. Answers already sent are read first.
            self._loop.call_later(_TICK, self._lost, None)
            return
        # In our own process the cause of a delay may be a breakpoint.
        if self._timed:
            self._watch_deadlines()
            self._watch_memory()
        self._loop.call_later(_TICK, self._tick)

    def _watch_deadlines(self) -> None:
        now = time.monotonic()
        for call in self.pending.values():
            if now < call.deadline:
                continue
            if call.number in self.overdue:
                why = f"got no answer: the worker was ended, because {call.label} did not stop"
                return self._end(errors.PluginCrashError, why)
            limit = f"timed out: it passed its time limit of {call.seconds * 1000:.0f} ms"
            call.fail(errors.PluginTimeoutError, self._key, limit)
            call.deadline = now + _CANCEL_GRACE
            self.overdue.add(call.number)
            self.cancel(call)
        return None

    def _watch_memory(self) -> None:
        self._ticks += 1
        if self._sampling and self._sampling.done():
            self._children_memory, self._sampling = self._sampling.result(), None
        if not self._sampling and self._ticks % _TICKS_PER_TREE_SAMPLE == 0:
            self._sampling = self._loop.run_in_executor(None, self.process.children_memory)
        used = self.process.memory() + self._children_memory
        # The copies that carry a large answer are ours, not the plugin's.
        arriving, self._unread = self._channel.unread > self._unread, self._channel.unread
        self._samples_over = self._samples_over + 1 if used > self._allowance else 0
        over = self._samples_over > _SAMPLES_OF_GRACE or used > _FAR_OVER * self._allowance
        if over and not arriving:
            self._end_for_memory()
