"""Makes a replica's app, and serves it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from qarig.reference.kernel.api import conversations, orgs
from qarig.reference.kernel.api.guards import require_csrf
from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import ModelProvider, ToolRunner
from qarig.reference.kernel.database import StoreError
from qarig.reference.kernel.extensions import configured_services
from qarig.reference.kernel.kernel import Kernel, Service
from qarig.reference.kernel.provider import ChatProvider
from qarig.reference.kernel.tools import WebhookTools


def create_app(
    config: KernelConfig | Mapping[str, Any],
    *,
    provider: ModelProvider | None = None,
    tools: ToolRunner | None = None,
    services: Sequence[Service] = (),
    routers: Sequence[APIRouter] = (),
) -> FastAPI:
    """One replica. `routers` go under `/api/v1`, behind the CSRF guard.

    Its `Kernel` is `app.state.kernel`.
    """
    config = KernelConfig.model_validate(config)
    kernel = Kernel(config, provider or ChatProvider(), tools or WebhookTools())
    all_services = [*services, *configured_services(config)]
    app = FastAPI(lifespan=lambda _: kernel.running(all_services), openapi_url=None)
    app.state.kernel = kernel
    for router in (orgs.router, conversations.router, *routers):
        app.include_router(router, prefix="/api/v1", dependencies=[Depends(require_csrf)])

    @app.exception_handler(StoreError)
    async def unavailable(request: Request, error: StoreError) -> JSONResponse:
        return JSONResponse({"detail": "the database is not reachable"}, 503)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer would repeat the input, and with it a password or a key.
        problems = [{"loc": problem["loc"], "msg": problem["msg"]} for problem in error.errors()]
        return JSONResponse({"detail": problems}, 422)

    return app


def run_app(app: FastAPI) -> None:
    """Serve on loopback, at the port of the app's config, until SIGTERM or Ctrl-C."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    port = app.state.kernel.config.http.port
    # Open streams never end by themselves, and their clients resume on another replica.
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=1)
