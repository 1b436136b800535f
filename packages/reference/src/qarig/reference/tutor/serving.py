"""What the tutor's servers share: their start command, their server and their error answer."""

import os
import shlex
import sys

import uvicorn
from starlette.types import ASGIApp


class Refusal(Exception):
    """An error that the page can show."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message, "retryable": status in (429, 503)}


def serve(app: ASGIApp) -> None:
    port = int(os.environ.get("PORT", "8000"))
    # An open event stream would otherwise hold up the exit for ever.
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", timeout_graceful_shutdown=1)


def command(module: str = "", *arguments: str) -> str:
    """Starts the tutor, or one of its modules with these arguments."""
    name = f"qarig.reference.tutor.{module}" if module else "qarig.reference.tutor"
    return shlex.join([sys.executable, "-m", name, *arguments])
