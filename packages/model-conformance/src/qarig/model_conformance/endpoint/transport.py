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
from qarig.model_conformance.endpoint.credentials import extra_headers, tls_context
from qarig.model_conformance.endpoint.probe import Probe
from qarig.model_conformance.settings import Settings
from qarig.model_conformance.wire.reading import Reading
from qarig.model_conformance.wire.response import Response, TooMuchError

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
    def __init__(self, settings: Settings, url: str, run: Run) -> None:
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
        """Only the reuse check keeps connections, so that one fault there spoils nothing else."""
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
        probe: Probe,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        client: httpx.AsyncClient | None = None,
        until: Callable[[Reading], object] | None = None,
    ) -> None:
        """Fill in the probe. Once `until` holds, hang up."""
        reading = probe.reading
        self._spend(len(body) // 4 + reading.ask.limit)
        limit, last_content, written = min(self.timeout, self.time_left), 0.0, 0
        # Content past the token limit is no sign of a model that is merely slow.
        most_events = reading.ask.limit + 20
        try:
            async with (
                asyncio.timeout(limit),
                self._open(client or self.client, url, headers, body) as raw,
            ):
                probe.status, probe.headers = raw.status_code, raw.headers
                probe.kept_connection = _kept_connection(raw)
                response = Response(reading, raw.status_code, raw.headers)
                async for chunk in raw.aiter_bytes():
                    response.feed(chunk)
                    if until and until(reading):
                        return
                    if written < (size := reading.written) and len(reading.events) < most_events:
                        last_content, written = time.monotonic(), size
                response.finish()
        except TimeoutError:
            if limit < self.timeout and limit < 10:
                raise self._give_up("not run for lack of time; raise --time-limit") from None
            state = "did not end" if probe.status else "did not begin"
            probe.trouble, probe.overdue = f"the response {state} within {limit:.0f} s", True
            probe.slow = time.monotonic() - last_content < limit / 4
        except TooMuchError as error:
            probe.trouble = str(error)
        except httpx.HTTPError as error:
            probe.unreachable = isinstance(error, httpx.ConnectError)
            what = "cannot connect" if probe.unreachable else "the connection broke"
            probe.trouble = f"{what}: {error or type(error).__name__}"
