"""Sends one request, and reads its response within limits of time, size and spending."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx

from qarig.core import Inconclusive, Run
from qarig.core.policy.model import is_loopback
from qarig.model_conformance.harness.credentials import extra_headers, tls_context
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.parser import ResponseParser
from qarig.model_conformance.protocol.response import ResponseReader, TooMuchError
from qarig.model_conformance.settings import ConformanceSettings

_MOST_REDIRECTS = 3
_LARGEST_LIST = 16 << 20


def _kept_connection(response: httpx.Response) -> object:
    headers = response.headers
    delimited = "content-length" in headers or "transfer-encoding" in headers
    closing = (
        "close" in headers.get("connection", "").lower() or response.http_version != "HTTP/1.1"
    )
    return response.extensions["network_stream"] if delimited and not closing else None


class Transport:
    def __init__(self, settings: ConformanceSettings, url: str, key: str | None, run: Run) -> None:
        self.settings, self.url, self.key = settings, url, key
        self.local = is_loopback(urlsplit(url).hostname or "")
        self.timeout = settings.timeout or (25.0 if self.local else 120.0)
        self.tokens_left: float = float("inf")
        self.requests_left: float = float("inf")
        # What is left is for judging and for the report.
        self._deadline = run.deadline - min(6.0, (run.deadline - time.monotonic()) / 5)
        self._notice = run.notice
        self._extra, self._trust = extra_headers(settings, run), tls_context(settings, url)
        self.client = self.new_client(reuse=False)

    def new_client(self, *, reuse: bool) -> httpx.AsyncClient:
        """Only the reuse check keeps connections, so that one fault there affects nothing else."""
        return httpx.AsyncClient(
            verify=self._trust,
            timeout=None,
            trust_env=not self.local,
            headers={"accept-encoding": "identity", **({} if reuse else {"connection": "close"})},
            limits=httpx.Limits(max_keepalive_connections=int(reuse)),
        )

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _give_up(self, reason: str) -> Inconclusive:
        self._notice(f"some scenarios were {reason}")
        return Inconclusive(reason)

    def _spend(self, tokens: int) -> None:
        if self.time_left <= 0:
            raise self._give_up("not run for lack of time; raise --time-limit")
        if tokens > self.tokens_left or self.requests_left < 1:
            raise self._give_up("not run for lack of budget; raise --budget")
        self.tokens_left -= tokens
        self.requests_left -= 1

    @asynccontextmanager
    async def _open(
        self, client: httpx.AsyncClient, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[httpx.Response]:
        """Follows a redirect only within the origin: the key must go nowhere else."""
        headers = {"content-type": "application/json", **headers, **self._extra}
        for _ in range(_MOST_REDIRECTS):
            method = "GET" if body is None else "POST"
            async with client.stream(method, url, headers=headers, content=body) as response:
                if not response.next_request:
                    yield response
                    return
                here, there = response.url, response.next_request.url
                if (here.scheme, here.netloc) != (there.scheme, there.netloc):
                    origin = f"{there.scheme}://{there.netloc.decode()}"
                    raise httpx.ConnectError(
                        f"it redirects to {origin}, which must not get the key"
                    )
                url = str(there)
        raise httpx.ConnectError("it redirects in a circle")

    async def get_json(self, url: str, headers: Mapping[str, str]) -> tuple[int | None, object]:
        """The status and the JSON, or `None` for what did not arrive."""
        status, body = None, bytearray()
        try:
            async with (
                asyncio.timeout(min(self.timeout, 10, self.time_left)),
                self._open(self.client, url, headers, None) as response,
            ):
                status = response.status_code
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > _LARGEST_LIST:
                        break
            return status, json.loads(body)
        except (httpx.HTTPError, TimeoutError, ValueError, RecursionError):
            return status, None

    async def send(
        self,
        response: RecordedResponse,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        client: httpx.AsyncClient | None = None,
        until: Callable[[ResponseParser], object] | None = None,
    ) -> None:
        """Fill in the response. Once `until` holds, hang up."""
        parsed = response.parsed
        self._spend(len(body) // 4 + parsed.request.limit)
        limit, last_content, written = min(self.timeout, self.time_left), 0.0, 0
        # Content past the token limit is no sign of a model that is merely slow.
        most_events = parsed.request.limit + 20
        try:
            async with (
                asyncio.timeout(limit),
                self._open(client or self.client, url, headers, body) as raw,
            ):
                response.status, response.headers = raw.status_code, raw.headers
                response.kept_connection = _kept_connection(raw)
                reader = ResponseReader(parsed, raw.status_code, raw.headers)
                async for chunk in raw.aiter_bytes():
                    reader.feed(chunk)
                    if until and until(parsed):
                        return
                    if written < (size := parsed.written) and len(parsed.events) < most_events:
                        last_content, written = time.monotonic(), size
                reader.finish()
        except TimeoutError:
            if limit < self.timeout and limit < 10:
                raise self._give_up("not run for lack of time; raise --time-limit") from None
            state = "did not end" if response.status else "did not begin"
            response.transport_error = f"the response {state} within {limit:.0f} s"
            response.overdue = True
            response.slow = time.monotonic() - last_content < limit / 4
        except TooMuchError as error:
            response.transport_error = str(error)
        except httpx.HTTPError as error:
            response.unreachable = isinstance(error, httpx.ConnectError)
            what = "cannot connect" if response.unreachable else "the connection broke"
            response.transport_error = f"{what}: {error or type(error).__name__}"
