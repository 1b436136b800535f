"""Runs one plugin, and answers each call from the host exactly once."""

import asyncio
import contextvars
import inspect
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from qarig.plugin_platform.guest.loading import ContractError, Modules, find_handlers, method
from qarig.plugin_platform.guest.memory import MemoryWatch
from qarig.plugin_platform.guest.proxy import REQUEST, Proxy, normalize_error
from qarig.plugin_platform.ipc import Channel, EncodingError, encode
from qarig.plugin_platform.sdk import HostError, Migration

_BRIEF = 0.001
"""A call this short cannot have touched much memory, so it is spared the look."""
_LARGE = 1 << 20
_POOL_THREADS = ("asyncio_", "AnyIO worker", "ThreadPoolExecutor")


def _bounded(text: str) -> str:
    """Whole or not at all: only the host knows the secrets, and so only it may cut a text."""
    return text if len(text) <= _LARGE else f"(a text of {len(text):,} characters)"


def _failure(number: int, error: BaseException) -> bytes:
    name, text = type(error).__name__, _bounded(normalize_error(error))
    code, message = "handler", f"raised {name}: {text}"
    lines = "".join(map(_bounded, traceback.format_exception(error, limit=-8)))
    details = {"type": name, "traceback": lines.encode("utf-8", "backslashreplace").decode()}
    if isinstance(error, MemoryError):
        code = "memory"
    elif isinstance(error, SystemExit):
        code, message = "crash", f"exited with status {normalize_error(repr(error.code))}"
    elif isinstance(error, EncodingError):
        code, message = "encoding", f"gave an answer that cannot be serialized: {text}"
    elif isinstance(error, ContractError):
        message = f"breaks the entry contract: {text}"
    elif isinstance(error, HostError):
        code = "denied" if error.code in ("denied", "undeclared_key") else "handler"
        message = f"failed in a host call: {text}"
    return encode(["fail", number, code, message, details])


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class Guest:
    def __init__(self, *, own_process: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self._own_process = own_process
        self._channel = Channel(self._receive, lambda _: self.closed.set_result(None))
        self._proxy = Proxy(self._channel)
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._on_threads: set[int] = set()
        self._handlers: dict[str, Callable[..., Any] | None] = {
            "load": self._load,
            "migrate": self._migrate,
        }
        self._sync: set[str] = set()
        self._threads: ThreadPoolExecutor | None = None
        self._memory: MemoryWatch | None = None
        self._modules: Modules | None = None
        self._earlier_modules = set(sys.modules)

    async def connect(self, sock: socket.socket) -> None:
        await self._loop.connect_accepted_socket(lambda: self._channel, sock)
        self._channel.send(encode(["hello"]))

    def close(self) -> None:
        """Only needed in the host's process."""
        self._channel.close()
        for task in self._calls.values():
            task.cancel()
        if self._threads:
            self._threads.shutdown(wait=False)
        if self._modules:
            self._modules.forget(self._earlier_modules)

    def _receive(self, message: list[Any]) -> None:
        if message[0] == "call":
            _, number, scope, payload, correlation_id, self._proxy.time = message
            work = self._run(number, scope, payload, correlation_id)
            self._calls[number] = self._loop.create_task(work)
        elif message[0] == "answer":
            _, number, answer, self._proxy.time = message
            self._proxy.answer(number, answer)
        else:
            # A task that is cancelled before its first step would never answer.
            self._loop.call_soon(self._cancel, message[1])

    def _cancel(self, number: int) -> None:
        # A thread cannot be cancelled. Our silence makes the host end the process.
        if number in self._calls and number not in self._on_threads:
            self._calls[number].cancel()

    async def _run(self, number: int, scope: str, payload: Any, correlation_id: str) -> None:
        REQUEST.set((scope, correlation_id))
        started = time.monotonic()
        try:
            if (handler := self._handlers[scope]) is None:
                raise ContractError("the instance has no method for this handler")
            if scope in self._sync:
                value = await self._on_thread(number, handler, payload)
            else:
                value = handler(payload)
            if inspect.isawaitable(value):
                value = await value
            if self._memory and time.monotonic() - started > _BRIEF:
                self._memory.check()
            frame = encode(["done", number, value])
        except BaseException as error:
            frame = _failure(number, error)
        del self._calls[number]
        self._channel.send(frame, more=bool(self._calls))
        if self._memory and len(frame) > _LARGE:
            frame, value = b"", None
            self._memory.forgive()

    async def _on_thread(self, number: int, handler: Callable[..., Any], payload: Any) -> Any:
        self._on_threads.add(number)
        try:
            run = contextvars.copy_context().run
            return await self._loop.run_in_executor(self._threads, run, handler, payload)
        finally:
            self._on_threads.discard(number)

    async def _load(self, start: dict[str, Any]) -> list[str]:
        """Returns the scopes that have no handler."""
        descriptor = start["descriptor"]
        limits = descriptor["manifest"]["runtime"]
        if self._own_process:
            self._memory = MemoryWatch(limits["memoryMb"])
        self._modules = Modules(descriptor["root"], descriptor["entryFile"])
        if (create := method(self._modules.load(), "createPlugin")) is None:
            raise ContractError(f"{descriptor['entry']} defines no create_plugin(options)")
        plugin = await _settled(create(self._proxy.options(start)))
        if method(plugin, "health") is None:
            raise ContractError(f"create_plugin gave a {type(plugin).__name__} without health()")
        handlers = find_handlers(plugin, descriptor["manifest"])
        if limits["maxConcurrency"] > 1:
            self._threads = ThreadPoolExecutor(limits["maxConcurrency"])
            self._sync = {s for s, h in handlers.items() if not inspect.iscoroutinefunction(h)}

        def step(name: str) -> Callable[[object], Any]:
            async def run(_: object) -> Any:
                value = await _settled((method(plugin, name) or (lambda: None))())
                return value if name == "health" else None

            return run

        steps = {name: step(name) for name in ("activate", "health", "deactivate", "dispose")}
        self._handlers = {**handlers, **steps, "threads": self._live_threads}
        return [scope for scope, handler in handlers.items() if handler is None]

    async def _migrate(self, step: dict[str, Any]) -> dict[str, Any]:
        """Returns the config as the migration left it."""
        if self._modules:
            self._modules.forget(self._earlier_modules)
        self._modules = Modules(step["root"], str(Path(step["root"], step["path"])))
        if (migrate := method(self._modules.load(), "migrate")) is None:
            raise ContractError(f"{step['path']} defines no migrate(migration)")
        storage, config = Path(step["storage"]), dict(step["config"])
        await _settled(
            migrate(Migration(storage, config, step["from"], step["to"], self._proxy.host))
        )
        return config

    def _live_threads(self, _: object) -> list[str]:
        """Those that would keep an ordinary process from exiting."""
        threads = threading.enumerate()[1:] if self._own_process else []
        return [t.name for t in threads if not t.daemon and not t.name.startswith(_POOL_THREADS)]


async def _serve(descriptor: int) -> None:
    guest = Guest(own_process=True)
    sock = socket.socket(fileno=descriptor)
    sock.set_inheritable(False)
    await guest.connect(sock)
    await guest.closed
    os.killpg(0, signal.SIGKILL)


def main(descriptor: int) -> None:
    """The worker's process. When the host is gone it ends at once, with its whole group."""
    asyncio.new_event_loop().run_until_complete(_serve(descriptor))
