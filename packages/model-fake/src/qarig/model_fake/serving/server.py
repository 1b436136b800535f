"""Runs the app in a thread of its own, so that it serves sync and async tests alike."""

import asyncio
import contextlib
import logging
import socket
import ssl
import threading
from typing import Any, cast

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from qarig.core import CannotRunError, temp_folder
from qarig.model_fake.options import Options
from qarig.model_fake.serving.app import App
from qarig.model_fake.state import Sessions, State

_LOGGER = logging.getLogger("qarig.model_fake")
_LIMIT = 10.0


class _JoiningTransport:
    """Can send a head together with its body, which saves a quarter of a request's CPU."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held, self.hold_next = transport, b"", False

    def write(self, data: bytes) -> None:
        if self.hold_next:
            self._held, self.hold_next = data, False
        else:
            data, self._held = self._held + data, b""
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        # uvicorn's loggers are left as they are: the app under test may be using them.
        self.logger, self.access_log = _LOGGER, False
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["transport"] = self.transport  # type: ignore[typeddict-unknown-key]


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CannotRunError(f"the fake model cannot listen on {host}:{port}: {reason}") from None


class Server:
    def __init__(self, host: str, port: int, options: Options, *, tls: bool) -> None:
        self._resources = contextlib.ExitStack()
        self._socket = _listen(host, port)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._tls: ssl.SSLContext | None = None
        self.trust_variables: dict[str, str] = {}
        if tls:
            from qarig.model_fake.serving.tls import throwaway_tls

            folder = self._resources.enter_context(temp_folder("tls"))
            self._tls, self.trust_variables = throwaway_tls(shown, folder)
        shown = f"[{shown}]" if ":" in shown else shown
        self.origin = f"http{'s' * tls}://{shown}:{self._socket.getsockname()[1]}"
        self._loop = uvloop.new_event_loop()
        self._stopping = asyncio.Event()
        self.state = State(self._loop, options)
        self.sessions = Sessions(self._loop, self.state)
        self.app = App(self.state, self.sessions)
        # The socket already listens, so a client may connect before the thread is up.
        self._thread = threading.Thread(target=self._run, name="qarig-fake", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(_LIMIT)
        self._resources.close()

    def _run(self) -> None:
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        config = uvicorn.Config(
            self.app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            proxy_headers=False,
            timeout_keep_alive=600,
        )
        config.load()
        state = ServerState()
        listener = await self._loop.create_server(
            lambda: _Protocol(config, state, {}), sock=self._socket, backlog=4096, ssl=self._tls
        )
        await self._stopping.wait()
        listener.close()
        for connection in list(state.connections):
            connection.transport.abort()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=1)
        for recorder in self.app.recorders.values():
            await recorder.close()
