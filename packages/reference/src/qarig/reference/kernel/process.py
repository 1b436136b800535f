"""Runs a kernel's app as one replica."""

import logging

import uvicorn
from fastapi import FastAPI


def run_app(app: FastAPI) -> None:
    """Serve on loopback, at the port of the app's config, until SIGTERM or Ctrl-C."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    port = app.state.kernel.config.http.port
    # Open streams never end by themselves, and their clients resume on another replica.
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=1)
