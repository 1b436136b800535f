"""The admin API, as a router that a host app can mount."""

import hmac
from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import Response
from pydantic.alias_generators import to_camel

from qarig.core.errors import QarigError, UsageError
from qarig.core.sanitize import excerpt
from qarig.plugin_platform.errors import PluginError, RouteError
from qarig.plugin_platform.packages.schemas import as_json
from qarig.plugin_platform.platform.platform import Platform
from qarig.plugin_platform.platform.store import KEPT_RUNS

SHORTEST_TOKEN = 16
_LARGEST_BODY = 64 << 20
_STATUS = {"input": 422, "busy": 429, "unavailable": 503, "timeout": 504}

Page = Annotated[int, Query(ge=1)]
PageSize = Annotated[int, Query(alias="pageSize", ge=1, le=200)]


def _view(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {to_camel(name): _view(item) for name, item in value._asdict().items()}
    return value.isoformat() if isinstance(value, datetime) else value


def _json(body: object, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, media_type="application/json")


def _page(items: Sequence[Any], page: int, size: int) -> Response:
    chosen = [_view(item) for item in items[(page - 1) * size : page * size]]
    return _json({"items": chosen, "total": len(items), "page": min(page, 2**53), "pageSize": size})


def _refusal(status: int, code: str, message: str, **more: object) -> Response:
    return _json({"error": {"code": code, "message": message, **more}}, status)


async def _outcome(work: Awaitable[Any]) -> Response:
    try:
        return _json({"result": as_json(_view(await work))})
    except PluginError as error:
        more = {"plugin": error.plugin, "correlationId": error.correlation_id}
        return _refusal(_STATUS.get(error.code, 502), error.code, str(error), **more)
    except RouteError as error:
        return _refusal(404, "not_found", str(error))
    except QarigError as error:
        return _refusal(409, "refused", str(error))


def admin_router(platform: Platform, *, token: str) -> APIRouter:
    """Every route needs `Authorization: Bearer TOKEN`. The host app starts the platform."""
    if len(token.strip()) < SHORTEST_TOKEN:
        raise UsageError(f"the admin token needs at least {SHORTEST_TOKEN} characters")
    expected = token.strip().encode()

    async def authorize(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), expected)
        if scheme.lower() != "bearer" or not matches:
            raise HTTPException(401, "a bearer token is needed", {"WWW-Authenticate": "Bearer"})

    router = APIRouter(dependencies=[Depends(authorize)], tags=["plugins"])

    @router.get("/plugins")
    async def plugins(page: Page = 1, size: PageSize = 20) -> Response:
        return _page(platform.plugins(), page, size)

    @router.get("/operations")
    async def operations(page: Page = 1, size: PageSize = 20) -> Response:
        return _page(platform.operations(), page, size)

    @router.get("/tasks")
    async def tasks(page: Page = 1, size: PageSize = 20) -> Response:
        return _page(platform.tasks(), page, size)

    @router.get("/tasks/{key}/runs")
    async def task_runs(key: str, page: Page = 1, size: PageSize = 20) -> Response:
        # The runs of a task outlast its plugin's uninstallation.
        runs = platform.task_runs(key, limit=KEPT_RUNS)
        if not runs and key not in (task.key for task in platform.tasks()):
            return _refusal(404, "not_found", f"there is no task {key!r}")
        return _page(runs, page, size)

    @router.post("/plugins/{key}/enable")
    async def enable(key: str) -> Response:
        return await _outcome(platform.enable(key))

    @router.post("/plugins/{key}/disable")
    async def disable(key: str) -> Response:
        return await _outcome(platform.disable(key))

    @router.post("/tasks/{key}/run")
    async def run_task(key: str) -> Response:
        return await _outcome(platform.run_task(key))

    @router.post("/operations/{name}/call")
    async def call(name: str, request: Request) -> Response:
        """The body is the operation's input."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_BODY:
                return _refusal(413, "input", f"the body is over {_LARGEST_BODY >> 20} MiB")
        try:
            payload = orjson.loads(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
        except ValueError as error:
            return _refusal(400, "input", f"the body is not JSON: {error}")
        request_id = excerpt(request.headers.get("x-correlation-id", ""))
        return await _outcome(platform.call(name, payload, correlation_id=request_id or None))

    return router
