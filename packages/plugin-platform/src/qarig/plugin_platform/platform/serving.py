"""The admin API as a server of its own, on loopback."""

import asyncio
import contextlib
import socket

from fastapi import FastAPI

from qarig.core.errors import CannotRunError
from qarig.core.serving import embedded_server
from qarig.plugin_platform.platform.admin import admin_router
from qarig.plugin_platform.platform.platform import Platform


async def serve(platform: Platform, *, port: int, token: str) -> None:
    """Prints the origin once the plugins have started, and serves until it is cancelled."""
    app = FastAPI(openapi_url=None)
    app.include_router(admin_router(platform, token=token))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise CannotRunError(f"cannot listen on port {port}: {error.strerror}") from None
    # Without it each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = embedded_server(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=5)
    with listener:
        async with platform:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            serving = asyncio.create_task(server.serve([listener]))
            # A signal cancels this task. Open requests end before the plugins stop.
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(serving)
            server.should_exit = True
            await serving
