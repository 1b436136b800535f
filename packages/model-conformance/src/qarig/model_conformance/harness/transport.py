"""Sends one request, and reads its response within limits of time, size and spending."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx

from qarig.core import Blocked, Run, evidence
from qarig.core.policy.model import is_loopback
from qarig.core.sanitize import excerpt
from qarig.model_conformance.harness.credentials import extra_headers, tls_context
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.encodings import UnreadableError, read_model_list
from qarig.model_conformance.protocol.parser import ResponseParser
from qarig.model_conformance.protocol.response import ResponseReader
from qarig.model_conformance.settings import ConformanceSettings

_MOST_REDIRECTS = 3
LOCAL_TIMEOUT, REMOTE_TIMEOUT = 25.0, 90.0
OUT_OF_TIME = "not run for lack of time; raise --time-limit"


def _kept_connection(response: httpx.Response) -> object:
    headers = response.headers
    delimited = "content-length" in headers or "transfer-encoding" in headers
    closing = (
        "close" in headers.get("connection", "").lower() or response.http_version != "HTTP/1.1"
    )
    return response.extensions["network_stream"] if delimited and not closing else None


class Transport:
    """What the dialects of one endpoint share."""

    def __init__(
        self, settings: ConformanceSettings, url: str, key: str | None, run: Run, side_by_side: bool
    ) -> None:
        self.settings, self.url, self.key = settings, url, key
        self.local = is_loopback(urlsplit(url).hostname or "")
        self.timeout = settings.timeout or (LOCAL_TIMEOUT if self.local else REMOTE_TIMEOUT)
        self.tokens_left: float = float("inf")
        self.requests_left: float = float("inf")
        # What is left is for judging and for the report.
        self._deadline = run.deadline - min(6.0, (run.deadline - time.monotonic()) / 5)
        self.run, self.side_by_side = run, side_by_side
        self.stalls: Counter[str | None] = Counter()
        self.halted: dict[str | None, Blocked] = {}
        """Why a dialect, or under `None` every dialect, gets no more requests."""
        self.failing_since: float | None = None
        """When the server was first busy or down, unless it has answered since."""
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

    def require_running(self, dialect: str) -> None:
        if reason := self.halted.get(dialect) or self.halted.get(None):
            raise reason
        if self.time_left <= 0:
            raise Blocked(OUT_OF_TIME)

    def may_wait(self, seconds: float, *, allowed: float) -> bool:
        """Whether this wait for a busy or failing server keeps the sum of them within `allowed`."""
        now = time.monotonic()
        self.failing_since = self.failing_since or now
        return seconds <= min(self.failing_since + allowed - now, self.time_left)

    def evidence(
        self, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> dict[str, object]:
        method, text = ("GET", None) if body is None else ("POST", body.decode())
        bundle = self.settings.ca_bundle
        return evidence.request(method, url, self._headers(headers), text, ca_bundle=bundle)

    def _headers(self, own: Mapping[str, str]) -> dict[str, str]:
        return {"content-type": "application/json", **own, **self._extra}

    def allow_more(self, requests: int, *, tokens_each: int) -> bool:
        """Raise the run's limits, unless the user may be paying for requests."""
        if not self.local or self.settings.budget:
            return False
        self.requests_left += requests
        self.tokens_left += requests * tokens_each
        return True

    def _spend(self, tokens: int) -> None:
        if tokens > self.tokens_left or self.requests_left < 1:
            raise Blocked("not run for lack of budget; raise --budget")
        self.tokens_left -= tokens
        self.requests_left -= 1

    @asynccontextmanager
    async def _open(
        self, client: httpx.AsyncClient, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[httpx.Response]:
        """Follows a redirect only within the origin: the key must go nowhere else."""
        headers = self._headers(headers)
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

    async def get_json(
        self, url: str, headers: Mapping[str, str], timeout: float
    ) -> tuple[int | None, object]:
        """The status and the JSON, or `None` for what did not arrive."""
        status = None
        try:
            async with (
                asyncio.timeout(min(timeout, self.time_left)),
                self._open(self.client, url, headers, None) as raw,
            ):
                status = raw.status_code
                return status, json.loads(await read_model_list(raw.headers, raw.aiter_raw()))
        except (httpx.HTTPError, TimeoutError, UnreadableError, ValueError, RecursionError):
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
        """Fill in the response. Once `until` holds, hang up. New content renews the timeout."""
        parsed, loop, written = response.parsed, asyncio.get_running_loop(), 0
        self._spend(len(body) // 4 + parsed.request.limit)
        response.sent = self.evidence(url, headers, body)
        # Content far past the token limit is no sign of a model that is merely slow.
        most_events = 2 * parsed.request.limit + 20
        try:
            async with (
                asyncio.timeout(min(self.timeout, self.time_left)) as limit,
                self._open(client or self.client, url, headers, body) as raw,
            ):
                response.status, response.headers = raw.status_code, raw.headers
                response.kept_connection = _kept_connection(raw)
                response.sent = self.evidence(str(raw.url), headers, body)
                reader = ResponseReader(parsed, raw.status_code, raw.headers)
                async for chunk in raw.aiter_raw():
                    reader.feed(chunk)
                    if until and until(parsed):
                        return
                    grew, written = written < (size := parsed.written), size
                    if grew and len(parsed.events) < most_events and not limit.expired():
                        limit.reschedule(loop.time() + min(self.timeout, self.time_left))
                reader.finish()
        except TimeoutError:
            if self.time_left < 0.01:
                raise Blocked(OUT_OF_TIME) from None
            state = "stalled for" if response.status else "did not begin within"
            hint = f"for a slow {'gateway' if self.settings.start else 'model'}, raise --timeout"
            response.transport_error = f"the response {state} {self.timeout:g} s; {hint}"
            response.overdue = True
        except UnreadableError as error:
            response.transport_error = str(error)
        except httpx.HTTPError as error:
            response.unreachable = isinstance(error, httpx.ConnectError)
            what = "cannot connect" if response.unreachable else "the connection broke"
            response.transport_error = f"{what}: {excerpt(str(error) or type(error).__name__)!r}"
