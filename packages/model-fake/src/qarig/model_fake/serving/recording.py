"""Passes requests to a real endpoint, and saves sanitized rules that replay them offline."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import httpx
import orjson

from qarig.core import REDACTED, Sanitizer, SSEReader, check_model_url, read_document
from qarig.core.errors import UsageError
from qarig.core.files import replace_text
from qarig.model_fake.datamodel import ApiError, Request
from qarig.model_fake.dialects.dialect import Dialect, json_object
from qarig.model_fake.options import Rules
from qarig.model_fake.serving.connection import LARGEST_BODY, Connection
from qarig.model_fake.serving.model_api import new_exchange, receive_request
from qarig.model_fake.serving.routes import Route, guess_dialect
from qarig.model_fake.state import State

_PER_HOP = frozenset(
    [
        "host",
        "connection",
        "content-length",
        "transfer-encoding",
        "content-encoding",
        "accept-encoding",
    ]
)
_HIDDEN = re.compile(rf"{re.escape(REDACTED)}|\[PATH\]")


def _payloads(body: bytes) -> list[Any]:
    if body.lstrip()[:1] in (b"{", b"["):
        data = orjson.loads(body)
        return data if isinstance(data, list) else [data]
    return [orjson.loads(e.data) for e in SSEReader().feed(body) if e.data.startswith("{")]


def _reply(dialect: Dialect, response: httpx.Response, body: bytes) -> dict[str, Any]:
    if response.is_error:
        wait = response.headers.get("retry-after", "")
        return {"error": response.status_code} | (
            {"retry_after": int(wait)} if wait.isdigit() else {}
        )
    payloads = _payloads(body)
    blocks = list(dialect.absorb(payloads))
    reply: dict[str, Any] = {
        kind: text
        for kind in ("thinking", "text", "refusal")
        if (text := "".join(block.text for block in blocks if block.kind == kind))
    }
    for call in (block for block in blocks if block.kind == "call"):
        arguments = json_object(call.text or "{}")
        entry = {"name": call.name, "arguments": call.text if arguments is None else arguments}
        reply.setdefault("tool_calls", []).append(entry)
    if payloads[-1].get("error") or payloads[-1].get("type") in ("error", "response.failed"):
        reply["fault"] = "stream_error"
    return reply or {"text": ""}


class Recorder:
    def __init__(self, url: str, file: Path) -> None:
        self._base = check_model_url(url).rstrip("/")
        self._file = file
        self._sanitizer = Sanitizer()
        self._sanitizer.register_environment()
        # Redirects are not followed, so a key goes nowhere else.
        self._client = httpx.AsyncClient(timeout=httpx.Timeout(600, connect=15))
        earlier = read_document(file).parse(Rules) if file.exists() else Rules()
        if file.suffix.lower() != ".json":
            raise UsageError(f"a recording is JSON, so {file} must end in .json")
        self._saved = earlier.model_dump(mode="json", exclude_unset=True, exclude={"schema_"})
        self._saved.setdefault("rules", [])
        self._save()

    async def close(self) -> None:
        await self._client.aclose()

    async def pass_through(self, connection: Connection, route: Route | None, state: State) -> None:
        dialect = route.dialect if route else guess_dialect(connection.path, connection.headers)
        exchange, request = new_exchange(connection, dialect), None
        if len(connection.key) >= 8:
            self._sanitizer.register(connection.key)
        body = b""
        # What the fake cannot read, the real endpoint still may.
        with contextlib.suppress(ApiError):
            if route and route.action == "generate":
                body, request = await receive_request(connection, route, state, exchange)
            else:
                body = await connection.read()
        try:
            response, received = await self._relay(connection, body or exchange.body)
        except ApiError as error:
            wire = dialect.error(error)
            return await connection.respond(wire.status, wire.body)
        finally:
            exchange.finished = True
        exchange.status = response.status_code
        if received is None:
            return await connection.cut()
        if request:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                self._add(request, _reply(dialect, response, received))
        # Only now does the client see the end, so the file is complete when its call returns.
        return await connection.write(b"", last=True)

    async def _relay(
        self, connection: Connection, body: bytes
    ) -> tuple[httpx.Response, bytes | None]:
        path = connection.path
        base = re.sub(r"/v1\w*$", "", self._base) if path.startswith("/v1") else self._base
        outgoing = self._client.build_request(
            connection.scope["method"],
            base + path,
            params=connection.query,
            headers=[p for p in connection.scope["headers"] if p[0].decode() not in _PER_HOP],
            content=body,
        )
        outgoing.headers["accept-encoding"] = "gzip"
        try:
            response = await self._client.send(outgoing, stream=True)
        except httpx.HTTPError as error:
            reason = f"cannot reach {self._base}: {type(error).__name__}"
            raise ApiError(f"qarig fake model: {reason}", kind="server", status=502) from None
        # One layer of gzip grows a read about 1,000 times at most. Stacked ones have no bound.
        encodings = response.headers.get_list("content-encoding", split_commas=True)
        if [name.lower() for name in encodings] not in ([], ["identity"], ["gzip"]):
            await response.aclose()
            reason = f"{self._base} answers in the encoding {', '.join(encodings)}, not gzip"
            raise ApiError(f"qarig fake model: {reason}", kind="server", status=502)
        received = bytearray()
        try:
            headers = {k: v for k, v in response.headers.items() if k not in _PER_HOP}
            await connection.start(response.status_code, headers)
            async for chunk in response.aiter_bytes():
                received += chunk[: LARGEST_BODY - len(received)]
                await connection.write(chunk)
        except httpx.HTTPError:
            return response, None
        finally:
            await response.aclose()
        return response, bytes(received)

    def _when(self, request: Request) -> dict[str, Any]:
        """Conditions that hold in any dialect. What was redacted matches anything."""
        said = [
            b.text
            for m in request.messages
            if m.role == "user"
            for b in m.blocks
            if b.kind == "text"
        ]
        clean = _HIDDEN.split(self._sanitizer.redact(request.text))
        when = {
            "regex": rf"(?s)\A{'.*?'.join(map(re.escape, clean))}\Z",
            "turn": request.turn,
            "tool_result": bool(request.results),
        }
        if said and not request.text:
            when["contains"] = max(_HIDDEN.split(self._sanitizer.redact(said[-1])), key=len)
        return when

    def _add(self, request: Request, reply: dict[str, Any]) -> None:
        when = self._when(request)
        # The same request again gets the next reply, and the last one from then on.
        for rule in self._saved["rules"]:
            if rule.get("when") == when:
                rule["times"] = 1
        self._saved["rules"].append(
            {"when": when, "reply": self._sanitizer.value(reply, cut=False)}
        )
        self._save()

    def _save(self) -> None:
        text = json.dumps({"schema": "qarig.rules/1", **self._saved}, indent=1, ensure_ascii=False)
        try:
            replace_text(self._file, text + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {self._file}: {error.strerror}") from None
