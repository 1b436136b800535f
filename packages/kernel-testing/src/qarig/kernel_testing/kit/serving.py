"""Serves an ASGI app on a real loopback port, in the running event loop.

httpx's `ASGITransport` would buffer streams and run no lifespan.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from qarig.core import CannotRunError, WaitTimeoutError, wait_for
from qarig.core.serving import embedded_server

Asgi = Callable[[Any, Any, Any], Awaitable[None]]


@contextlib.asynccontextmanager
async def serve(app: Asgi, *, port: int = 0, timeout: float = 60.0) -> AsyncIterator[str]:
    """Run the app's lifespan and give its URL."""
    causes: list[Exception] = []

    async def watched(scope: Any, receive: Any, send: Any) -> None:
        try:
            await app(scope, receive, send)
        except Exception as error:
            if scope["type"] == "lifespan":
                causes.append(error)
            raise

    server = embedded_server(
        watched,
        interface="asgi3",
        ws="websockets-sansio",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=1,
    )

    async def run() -> None:
        with contextlib.suppress(SystemExit):
            await server.serve([listener])

    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url, task = f"http://127.0.0.1:{listener.getsockname()[1]}", asyncio.create_task(run())
        try:
            with contextlib.suppress(WaitTimeoutError):
                await wait_for(
                    lambda: server.started or task.done(), timeout=timeout, interval=0.002
                )
            if not server.started:
                cause = causes[0] if causes else task.exception() if task.done() else None
                reason = f"{type(cause).__name__}: {cause}" if cause else "its lifespan gave up"
                reason = reason if task.done() else f"it was not ready after {timeout:g} s"
                raise CannotRunError(f"the app did not start: {reason}") from cause
            causes.clear()  # an app without a lifespan raises too
            yield url
        finally:
            server.should_exit = True
            await asyncio.wait([task], timeout=timeout if server.started else 0)
            task.cancel()
    if causes:
        raise causes[0]
