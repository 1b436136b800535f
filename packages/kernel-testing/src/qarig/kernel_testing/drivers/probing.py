"""Finds out which protocol a running server speaks."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx

from qarig.core import CannotRunError
from qarig.kernel_testing.drivers.a2a_protocol import CARD_PATHS
from qarig.kernel_testing.drivers.chat_routes import ChatOptions, find_chat_route
from qarig.kernel_testing.kit.client import exchange

_NO_ROUTE = (None, 404, 405, 501)
_ASSISTANTS = "/assistants/search"
# Routes that only one protocol has, as an OpenAPI document would list them.
_DOCUMENTED = {
    "/threads/{thread_id}/runs": "langgraph",
    "/run_sse": "adk",
    "/credential/": "agentscope",
}


class Found(NamedTuple):
    driver: str
    sign: str
    """What showed it."""
    options: Mapping[str, Any] = {}


class _Answer(NamedTuple):
    status: int | None
    body: Any

    @property
    def fields(self) -> Mapping[str, Any]:
        return self.body if self.status == httpx.codes.OK and isinstance(self.body, dict) else {}


async def find_driver(at: str, options: ChatOptions, prefix: str, timeout: float) -> Found:
    """`prefix` is where the reference protocol would be."""

    async def ask(method: str, path: str) -> _Answer:
        status = body = None
        sent: dict[str, Any] = {"json": {}} if method == "POST" else {}
        headers = options.headers_of("qa-probe")
        with contextlib.suppress(httpx.HTTPError, ValueError):
            async with exchange(method, at + path, headers=headers, timeout=timeout, **sent) as got:
                status = got.status_code
                if "json" in got.headers.get("content-type", ""):
                    await got.aread()
                    body = got.json()
        return _Answer(status, body)

    async def has(method: str, path: str) -> bool:
        """A guard or a catch-all answers a route that does not exist in the same way."""
        status = (await ask(method, path)).status
        return status not in _NO_ROUTE and status != (await ask(method, f"{path}-none")).status

    login = f"{prefix}/auth/login"
    if not options.path:
        # A GET, since a server that is not the one we look for may act on an empty POST.
        logs_in = (await ask("GET", login)).status == httpx.codes.METHOD_NOT_ALLOWED
        if logs_in and await has("POST", f"{prefix}/invitations/none/accept"):
            return Found("reference", f"it has {login}")
        if isinstance(apps := (await ask("GET", "/list-apps")).body, list) and apps:
            return Found("adk", "it lists its apps at /list-apps")
        paths = (await ask("GET", "/openapi.json")).fields.get("paths") or ()
        for path in (path for path in _DOCUMENTED if path in paths):
            return Found(_DOCUMENTED[path], f"its OpenAPI document has {path}")
        # A server that is only built with LangGraph may name it too.
        names_it = "langgraph" in str((await ask("GET", "/info")).body).lower()
        if (names_it and (await ask("POST", _ASSISTANTS)).status not in _NO_ROUTE) or (
            await has("GET", "/ok") and await has("POST", _ASSISTANTS)
        ):
            return Found("langgraph", "it has the routes of the LangGraph Server API")
        for path in CARD_PATHS:
            if {"supportedInterfaces", "url"} & set((await ask("GET", path)).fields):
                return Found("a2a", f"it has an agent card at {path}")
    if route := await find_chat_route(at, options, timeout):
        return Found(route.protocol, f"POST {route.path} streams its events", {"path": route.path})
    if (await ask("POST", login)).status not in _NO_ROUTE:
        return Found("reference", f"no other protocol answered, and {login} did")
    raise CannotRunError(
        "found no protocol that the server speaks. Tried the reference protocol, adk, langgraph, "
        "agentscope, a2a, ag-ui and vercel. For the last two, name your route in options.path, "
        'as in QA_KERNEL_OPTIONS=\'{"path": "/my/route"}\'. For any other, give --driver'
    )
