"""HTTP clients that hold no connection between calls, so they need no closing."""

import contextlib
import copy
import functools
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Self

import httpx

from qarig.core import QarigError, SSEEvent, SSEReader, evidence
from qarig.core.policy.model import is_loopback
from qarig.core.sanitize import excerpt

_SHOWN_BODY = 600


class StepError(QarigError, AssertionError):
    """A step got an answer that it did not expect."""

    def __init__(self, step: str, response: httpx.Response, *, expected: str = "success") -> None:
        self.step, self.status = step, response.status_code
        shown = excerpt(response.text, _SHOWN_BODY)
        call = f"{response.request.method} {response.request.url.path}"
        super().__init__(f"{step}: {call} gave {self.status}, expected {expected}: {shown}")


@dataclass
class Trace:
    """The last request of one call of a driver, and the status that it got."""

    timeout: float
    """No request inside it gets less time than this."""
    request: httpx.Request | None = None
    status: int | None = None

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _trace.set(self)
        try:
            yield
        finally:
            _trace.reset(token)

    @property
    def wrote(self) -> bool:
        """Whether it was a write that the server accepted."""
        succeeded = httpx.codes.is_success(self.status or 0)
        return succeeded and self.request is not None and self.request.method != "GET"

    def evidence(self) -> dict[str, object]:
        if not (sent := self.request):
            return {}
        body = sent.read() if isinstance(sent.stream, httpx.ByteStream) else b""
        text = body.decode("utf-8", "replace") or None
        return evidence.request(sent.method, str(sent.url), sent.headers, text)


_trace: ContextVar[Trace] = ContextVar("qarig_kernel_trace")


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


@contextlib.asynccontextmanager
async def exchange(
    method: str, url: str, *, jar: CookieJar | None = None, timeout: Any = 30.0, **options: Any
) -> AsyncIterator[httpx.Response]:
    """One request on a connection of its own, which no fault before it can have broken."""
    request, cookies = httpx.Request(method, url, **options), httpx.Cookies(jar)
    cookies.set_cookie_header(request)
    trace = _trace.get(None) or Trace(0)
    trace.request, trace.status = request, None
    timeout = max(timeout, trace.timeout) if isinstance(timeout, int | float) else timeout
    async with httpx.AsyncClient(verify=_tls(), trust_env=False, timeout=timeout) as client:
        response = await client.send(request, stream=True)
        trace.status = response.status_code
        try:
            cookies.extract_cookies(response)
            yield response
        finally:
            await response.aclose()


async def read_events(
    response: httpx.Response, seen: Callable[[str], object] = len
) -> AsyncIterator[SSEEvent]:
    reader = SSEReader()
    async for chunk in response.aiter_bytes():
        for event in reader.feed(chunk):
            seen(event.data)
            yield event


class KernelClient:
    """One user's browser: a cookie jar of its own, and the CSRF header on writes.

    A path without a leading slash is taken below `prefix`.
    """

    def __init__(
        self,
        url: str,
        *,
        prefix: str = "/api/v1",
        csrf_header: str = "x-capybara-csrf",
        timeout: float = 30.0,
    ) -> None:
        self.url, self.prefix, self.csrf_header = url.rstrip("/"), prefix, csrf_header
        self.timeout = timeout
        # As in a browser, a `Secure` cookie also goes to loopback over http.
        secure = ("https", "http") if is_loopback(httpx.URL(url).host) else ("https",)
        self.cookies = CookieJar(DefaultCookiePolicy(secure_protocols=secure))

    def at(self, url: str) -> Self:
        """The same user, with the same jar, at another replica."""
        other = copy.copy(self)
        other.url = url.rstrip("/")
        return other

    async def request(
        self, method: str, path: str, *, csrf: bool = True, **options: Any
    ) -> httpx.Response:
        """`options` are httpx's, such as `json`, `params` and `headers`."""
        async with self._open(method, path, csrf, options) as response:
            await response.aread()
        return response

    async def get(self, path: str, **options: Any) -> httpx.Response:
        return await self.request("GET", path, **options)

    async def post(self, path: str, *, csrf: bool = True, **options: Any) -> httpx.Response:
        return await self.request("POST", path, csrf=csrf, **options)

    @contextlib.asynccontextmanager
    async def stream(self, path: str, **options: Any) -> AsyncIterator[AsyncIterator[SSEEvent]]:
        """Open a stream of server-sent events. `timeout` limits the silence between them."""
        async with self._open("GET", path, False, options) as response:
            if response.status_code != 200:
                await response.aread()
                raise StepError("stream", response, expected="200")
            yield read_events(response)

    def _open(
        self, method: str, path: str, csrf: bool, options: dict[str, Any]
    ) -> contextlib.AbstractAsyncContextManager[httpx.Response]:
        writes = method.upper() not in ("GET", "HEAD", "OPTIONS")
        headers = httpx.Headers({self.csrf_header: "1"} if csrf and writes else {})
        headers.update(options.pop("headers", None))
        url = self.url + (path if path.startswith("/") else f"{self.prefix}/{path}")
        options.setdefault("timeout", self.timeout)
        return exchange(method, url, jar=self.cookies, headers=headers, **options)
