"""Passes requests to a real endpoint, and saves each exchange as a redacted rule."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx

from qarig.core import Sanitizer, UsageError, check_model_url
from qarig.core.reports.terminal import say
from qarig.model_fake.datamodel import Answer, ApiError
from qarig.model_fake.dialects import responses_store
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.journal import Exchange
from qarig.model_fake.recording import rules
from qarig.model_fake.recording.file import RecordingFile
from qarig.model_fake.serving import model_api
from qarig.model_fake.serving.connection import LARGEST_BODY, Connection
from qarig.model_fake.serving.routes import JOURNALED, Route, guess_dialect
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
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)


class Recorder:
    """`keys` has the real key for a dialect and the made-up one that the client was given."""

    def __init__(
        self, url: str, file: Path, keys: Mapping[tuple[str, str], str], only_new: bool
    ) -> None:
        self._base, self._keys, self._only_new = check_model_url(url).rstrip("/"), keys, only_new
        self._file = RecordingFile(file)
        self._sanitizer = Sanitizer(secrets=[key for key in keys.values() if len(key) >= 8])
        self._sanitizer.register_environment()
        # Redirects are not followed, so a key goes nowhere else.
        self._client = httpx.AsyncClient(timeout=httpx.Timeout(600, connect=15))

    async def close(self) -> None:
        await self._client.aclose()

    async def _is_recorded(self, connection: Connection, route: Route, state: State) -> bool:
        try:
            request = model_api.read_leniently(await connection.read(), route, state)
        except ApiError:
            return False
        return state.matcher.has_reply(request)

    async def pass_through(self, connection: Connection, route: Route | None, state: State) -> None:
        journaled = route if route and route.action in JOURNALED else None
        if journaled and self._only_new and await self._is_recorded(connection, journaled, state):
            return await model_api.serve(connection, journaled, state)
        dialect = route.dialect if route else guess_dialect(connection.path, connection.headers)
        exchange, request = model_api.new_exchange(connection, dialect), None
        if len(connection.key) >= 8:
            self._sanitizer.register(connection.key)
        # The fake serves its other routes by itself in a replay.
        problem = None if route else "the fake has no such route"
        try:
            if journaled:
                try:
                    request = await model_api.receive_request(
                        connection, journaled, state, exchange, strict=False
                    )
                except ApiError as error:
                    problem = f"the fake cannot read the request: {error.message}"
            response, received, cut = await self._relay(connection, dialect)
        except ApiError as error:
            self._not_saved(connection, state, error.message)
            wire = dialect.error(error)
            return await connection.respond(wire.status, wire.body)
        finally:
            exchange.finished = True
        exchange.status = response.status_code
        if journaled and request:
            try:
                reply = _reply(journaled, exchange, state, response, received, cut=cut)
                safe = reply if "embeddings" in reply else self._sanitizer.value(reply, cut=False)
                self._file.add(rules.conditions(request, self._sanitizer), safe)
            except (*_UNREADABLE, UsageError) as error:
                problem = f"{type(error).__name__}: {error}"
        if problem:
            self._not_saved(connection, state, problem)
        # Only now does the client see the end, so the file is complete when its call returns.
        return await (connection.cut() if cut else connection.write(b"", last=True))

    def _not_saved(self, connection: Connection, state: State, reason: str) -> None:
        what = f"{connection.scope['method']} {connection.path}"
        problem = self._sanitizer.redact(f"{what} was NOT RECORDED: {reason}")
        state.matcher.fail(problem)
        say(problem, style="bold red", err=True)

    async def _relay(
        self, connection: Connection, dialect: Dialect
    ) -> tuple[httpx.Response, bytes, bool]:
        """The response, its body, and whether the connection broke before its end."""
        path, given = connection.path, connection.key
        key = self._keys.get((dialect.name, given), given)
        base = re.sub(r"/v1\w*$", "", self._base) if path.startswith("/v1") else self._base
        outgoing = self._client.build_request(
            connection.scope["method"],
            base + path,
            params={name: value.replace(given, key) for name, value in connection.query.items()},
            headers=[
                (name, value.replace(given.encode(), key.encode()))
                for name, value in connection.scope["headers"]
                if name.decode() not in _PER_HOP
            ],
            content=await connection.read(),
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
            return response, bytes(received), True
        finally:
            await response.aclose()
        return response, bytes(received), False


def _reply(
    route: Route,
    exchange: Exchange,
    state: State,
    response: httpx.Response,
    body: bytes,
    *,
    cut: bool,
) -> dict[str, Any]:
    if response.is_error:
        return rules.error_reply(
            response.status_code, response.headers.get("retry-after", ""), body
        )
    if cut and not exchange.request.stream:
        return {"fault": "cut"}
    payloads = rules.payloads_of(route.dialect, body)
    if side := model_api.SIDE_APIS.get(route.action):
        return dict(side.absorb(payloads[0]))
    blocks = rules.joined(route.dialect.absorb(payloads))
    if not (payloads or cut) or not (exchange.request.stream or route.dialect.ending(payloads[-1])):
        raise ValueError("the response is not one of this API")
    last = payloads[-1].get("response", payloads[-1]) if payloads else {}
    # Under the vendor's own id, so that the next request of a chain finds its history.
    exchange.answer = Answer(last.get("id", ""), blocks)
    if route.dialect.name == "responses":
        responses_store.remember(exchange.request, exchange.answer, state.journal)
    return rules.reply_of(route.dialect, payloads, blocks, cut=cut)
