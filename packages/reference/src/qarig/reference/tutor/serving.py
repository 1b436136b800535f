"""Runs an app on loopback, at `PORT`."""

import os

import uvicorn
from starlette.types import ASGIApp


def serve(app: ASGIApp) -> None:
    port = int(os.environ.get("PORT", "8000"))
    # An open event stream would otherwise hold up the exit for ever.
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", timeout_graceful_shutdown=1)
