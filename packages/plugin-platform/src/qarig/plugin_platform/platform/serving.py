"""The admin API as a server of its own, on loopback."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI

from qarig.core.errors import CannotRunError
from qarig.plugin_platform.platform.admin import admin_router
from qarig.plugin_platform.platform.platform import Platform


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """A signal cancels our task instead, which also stops the platform."""
        yield


async def serve(platform: Platform, *, port: int, token: str) -> None:
    """Prints the origin once the plugins have started, and serves until it is cancelled."""
    app = FastAPI(openapi_url=None)
    app.include_router(admin_router(platform, token=token))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise CannotRunError(f"cannot listen on port {port}: {error.strerror}") from None
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=5)
    server = _Server(config)
    with listener:
        async with platform:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            serving = asyncio.create_task(server.serve([listener]))
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(serving)
            server.should_exit = True
            await serving
