"""One HTTP request and its response, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any
from urllib.parse import parse_qsl

import orjson

from qarig.core.documents.reading import nests_too_deep
from qarig.model_fake.datamodel import ApiError

LARGEST_BODY = 64 << 20
DEEPEST_BODY = 128
LONGEST_HOLD = 3600.0


class HungUpError(Exception):
    """The client left."""


class Connection:
    def __init__(
        self,
        scope: dict[str, Any],
        receive: Callable[[], Awaitable[dict[str, Any]]],
        send: Callable[[dict[str, Any]], Awaitable[None]],
    ) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self._body: bytes | None = None
        self.closing = False
        """Whether an async client is told to close the connection."""
        self.added_headers: Mapping[str, str] | None = None
        self.path: str = scope["path"].replace("//", "/").rstrip("/")
        self.headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
        query = scope["query_string"]
        self.query: dict[str, str] = dict(parse_qsl(query.decode("latin-1"))) if query else {}
        self.key = self._find_key()

    def _find_key(self) -> str:
        get = self.headers.get
        key = get("x-api-key") or get("api-key") or get("x-goog-api-key") or self.query.get("key")
        key = key or get("authorization", "").partition(" ")[2].strip()
        # AWS's signature names its key like this.
        return key[11:].partition("/")[0] if key.startswith("Credential=") else key

    async def read(self) -> bytes:
        if self._body is not None:
            return self._body
        parts, size = [], 0
        declared = int(self.headers.get("content-length", 0))
        while max(size, declared) <= LARGEST_BODY:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise HungUpError
            parts.append(message["body"])
            size += len(message["body"])
            if not message["more_body"]:
                self._body = b"".join(parts)
                return self._body
        raise ApiError("The request is larger than the limit of 64 MiB.", kind="too_large")

    def _is_async_sdk(self) -> bool:
        """Google's SDK does not say whether it is."""
        stainless = self.headers.get("x-stainless-async", "")
        return stainless.startswith("async") or "gl-python" in self.headers.get("user-agent", "")

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        if self.added_headers:
            headers = {**headers, **self.added_headers}
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        if self.closing and self._is_async_sdk():
            pairs.append((b"connection", b"close"))
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def send_whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.scope["transport"].hold_next = self.scope["method"] != "HEAD"
        await self.start(status, headers)
        await self.write(body, last=True)

    async def respond(self, status: int, data: object) -> None:
        body = orjson.dumps(data)
        headers = {"content-type": "application/json", "content-length": str(len(body))}
        await self.send_whole(status, headers, body)

    async def cut(self) -> None:
        """Close the connection once what was written has left."""
        self.scope["transport"].close()
        await self._receive()

    async def unless_hung_up(self, work: Coroutine[Any, Any, Any]) -> None:
        waiting, leaving = asyncio.ensure_future(work), asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait(
                [waiting, leaving], timeout=LONGEST_HOLD, return_when=asyncio.FIRST_COMPLETED
            )
            if leaving.done() or not waiting.done():
                self.scope["transport"].abort()
                raise HungUpError
            waiting.result()
        finally:
            waiting.cancel()
            leaving.cancel()


def parse_json(body: bytes) -> Any:
    try:
        data = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ApiError(f"The body is not valid JSON: {error}") from None
    could_be_deep = body.count(b"[") + body.count(b"{") > DEEPEST_BODY
    if could_be_deep and nests_too_deep(data, DEEPEST_BODY):
        raise ApiError(f"The body is nested deeper than the limit of {DEEPEST_BODY} levels.")
    return data
