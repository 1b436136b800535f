"""The checks of the console and the network, and which requests are under way."""

import asyncio
import contextlib
import json
import math
import re
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import (
    BrowserContext,
    ConsoleMessage,
    Error,
    Page,
    Request,
    Response,
    WebError,
    WebSocket,
)

from qarig.core import Policy, evidence
from qarig.core.policy.model import is_loopback
from qarig.core.waiting import OverdueError, finish_within
from qarig.student_loop.browser.proxy import Address, BrowserProxy, address_of
from qarig.student_loop.record import CheckId, Record
from qarig.student_loop.settings import LoopPolicy

PROBE_FILE = "qa-probe"
"""In the URL of everything that our own markup makes the browser fetch."""

_CALLS = ("fetch", "xhr", "eventsource", "document")
_LOOKS = ("stylesheet", "font")
_BROWSER_HEADERS = (":", "sec-", "user-agent", "accept-", "connection", "content-length", "host")
_FLOOD = 5000
_PROBE_STATUSES = (401, 403, 404, 405, 410)
_AFTERMATH = 2.0
"""Seconds after a failed probe in which a logged error is taken to be about it."""
_DEFAULT_RETRY = 10.0
_SEARCHED = 20_000
"""Bytes of a request in which a message's marker is looked for. They are never reported."""
_EVIDENCE_WAIT = 3.0
"""Seconds for a body that is only shown beside a finding, and decides nothing."""
_BROWSERS_OWN = re.compile(r"(?:^|\.)(?:google|googleapis|gstatic|gvt\d)\.com$")
_UNASKED = re.compile(r"/(?:favicon\.\w+|apple-touch-icon[\w-]*\.png)$")
# The browser's own words for what the network checks judge from the response.
_ECHOES = ("Failed to load resource", "EventSource's response has a status")
_INLINE_REFUSED = re.compile(r"(?i)(?:inline (?:event|script)|JavaScript URL).* Content Security P")
_OF_A_LOAD = re.compile(r"(?i)\b4\d\d\b|not found|fetch|load|request|unauthori|forbidden|MIME")
_UNSEEN = re.compile(r"Warning: |Each child in a list|`DialogContent` requires|AbortError: ")
"""What React and its libraries tell a developer, and a request that the page itself gave up."""


def _is_probe(response: Response) -> bool:
    """A read of something that the page can do without. If it cannot, another check says so."""
    request = response.request
    optional = request.resource_type in ("fetch", "xhr", "manifest", "other", *_LOOKS)
    return optional and request.method in ("GET", "HEAD") and response.status in _PROBE_STATUSES


def route(request: Request) -> str:
    """The method and the path, with ids left out."""
    return f"{request.method} {re.sub(r'[^/]*[0-9][^/]*', '*', urlsplit(request.url).path)}"


async def _body(response: Response, timeout: float) -> str:
    """Never that of a stream, which would not end."""
    kind = response.headers.get("content-type", "")
    if "json" not in kind or int(response.headers.get("content-length", 0)) > 1 << 20:
        return ""
    try:
        return (await finish_within(response.body(), timeout)).decode(errors="replace")
    except (Error, OverdueError):
        return ""


def _as_evidence(request: Request, headers: Mapping[str, str]) -> dict[str, object]:
    own = {name: value for name, value in headers.items() if not name.startswith(_BROWSER_HEADERS)}
    body = (request.post_data_buffer or b"").decode(errors="replace")
    return evidence.request(request.method, request.url, own, body or None)


def error_code(body: Any) -> str | None:
    """`code`, at the top or inside `error` or `detail`."""
    if not isinstance(body, dict):
        return None
    if "code" in body:
        return str(body["code"])
    return error_code(body.get("error")) or error_code(body.get("detail"))


class Traffic:
    def __init__(
        self,
        context: BrowserContext,
        proxy: BrowserProxy,
        record: Record,
        policy: Policy,
        timeout: float,
    ) -> None:
        self._proxy, self._record, self._policy = proxy, record, policy
        self._harmless = policy.section("loop", LoopPolicy).allowed_console_errors
        self._answers: deque[Response] = deque(maxlen=6)
        self._judging: set[asyncio.Task[None]] = set()
        self._announced: set[Address] = set()
        self._refused: set[Address] = set()
        self._excused: Collection[int] = ()
        self._muted = False
        self._messages, self._timeout = 0, timeout
        self.leaving = False
        """The page is being unloaded, and may complain of its own broken connections."""
        self.open: dict[Request, float] = {}
        self.unanswered: set[Request] = set()
        """The open requests that have no response yet."""
        self.calls: deque[Request] = deque(maxlen=200)
        self.retry_after: float | None = None
        """The seconds to wait, once the app has answered 429."""
        self.posts_forms = False
        """The page has sent something by loading another page."""
        self.has_sockets = False
        self._probed_at = -math.inf
        self._has_sent_markup = False
        self.sent: deque[tuple[float, str]] = deque(maxlen=20)
        """When the page last sent something, and the start of it."""
        proxy.on_refusal = self._refusal
        context.on("console", self._console)
        context.on("weberror", self._exception)
        context.on("request", self._request)
        context.on("response", self._response)
        context.on("requestfinished", self._finished)
        context.on("requestfailed", self._failed)
        context.on("page", self._page)

    @contextlib.contextmanager
    def excusing(self, statuses: Collection[int], *, fault: bool = False) -> Iterator[None]:
        """Expect these statuses. Under a `fault`, also failed requests and logged errors."""
        before = self._excused, self._muted
        self._excused, self._muted = {*self._excused, *statuses}, fault or self._muted
        try:
            yield
        finally:
            self._excused, self._muted = before

    async def catch_up(self) -> None:
        """Finish judging what has arrived."""
        await asyncio.gather(*self._judging)
        # Only the proxy sees a worker's socket. On port 443 it may as well be a preconnect hint.
        for host, port in self._refused - self._announced:
            if port != 443 and not _BROWSERS_OWN.search(host):
                self._blocked(f"http://{host}:{port}", "connection")

    async def last_answers(self) -> list[dict[str, object]]:
        answers = list(self._answers)
        bodies = await asyncio.gather(*(_body(a, _EVIDENCE_WAIT) for a in answers))
        return [
            {"request": f"{a.request.method} {a.url}", "status": a.status, "body": body}
            for a, body in zip(answers, bodies, strict=True)
        ]

    def _page(self, page: Page) -> None:
        page.on("websocket", self._socket)
        page.on("crash", self._crash)

    def _crash(self, _: Page) -> None:
        self._record.report(CheckId.STUCK, "the page crashed")

    def _socket(self, socket: WebSocket) -> None:
        self.has_sockets = True
        if not self._proxy.allows(socket.url):
            self._blocked(socket.url, "WebSocket")
        socket.on("framesent", lambda frame: self._note_sent(str(frame[:_SEARCHED])))

    def _note_sent(self, text: str) -> None:
        self.sent.append((time.monotonic(), text))
        self._has_sent_markup |= PROBE_FILE in text

    def _refusal(self, address: Address) -> None:
        if len(self._refused) < 100:
            self._refused.add(address)

    def _console(self, message: ConsoleMessage) -> None:
        self._messages += 1
        if self._messages == _FLOOD and message.page:
            # Pages are held to a budget from inside, but their workers are not.
            self._record.report(
                CheckId.STUCK, f"the page was closed after {_FLOOD} console messages"
            )
            self._judge_later(message.page.close())
        if message.type not in ("error", "assert") or self._muted or self.leaving:
            return
        text = message.text
        blocked = any(
            f"//{host}" in text and (port in (80, 443) or f":{port}" in text)
            for host, port in self._announced
        )
        if blocked or any(part in text for part in (PROBE_FILE, *_ECHOES, *self._harmless)):
            return
        if self._has_sent_markup and _INLINE_REFUSED.search(text):
            return  # the page's policy has stopped our markup, as it should
        about_a_probe = time.monotonic() - self._probed_at < _AFTERMATH and _OF_A_LOAD.search(text)
        check = CheckId.UNNOTICED if about_a_probe or _UNSEEN.match(text) else CheckId.CONSOLE
        self._record.report(check, "the page logged an error", text)

    def _exception(self, thrown: WebError) -> None:
        if not self.leaving:
            text = f"{thrown.error.name or 'Error'}: {thrown.error.message}"
            self._record.report(CheckId.EXCEPTION, "the page threw and did not catch", text)

    def _request(self, request: Request) -> None:
        if not self._proxy.allows(request.url):
            self._blocked(request.url, request.resource_type, request)
        elif request.resource_type in _CALLS and len(self.open) < 500:
            self.open[request] = time.monotonic()
            self.unanswered.add(request)
            self.calls.append(request)
            self.posts_forms |= request.resource_type == "document" and request.method == "POST"
            body = (request.post_data_buffer or b"")[:_SEARCHED]
            self._note_sent(f"{request.url} {body.decode(errors='replace')}")

    def _blocked(self, url: str, kind: str, request: Request | None = None) -> None:
        address = address_of(url)
        assert address
        if len(self._announced) < 100:
            self._announced.add(address)
        if PROBE_FILE in url or self._policy.expects_request_failure("GET", url, "blocked"):
            return
        if kind in _LOOKS and not is_loopback(address[0]):
            self._record.notice(f"styles from {address[0]} were blocked, so the page looks plainer")
        else:
            what = f"a {kind} outside the app was blocked; allowed_origins in the policy lets it in"
            sent = _as_evidence(request, request.headers) if request else None
            self._record.report(CheckId.BLOCKED_REQUEST, what, url, sent)

    def _ours_or_unasked(self, url: str) -> bool:
        return (
            not self._proxy.allows(url)
            or PROBE_FILE in url.partition("?")[0]
            or bool(_UNASKED.search(url))
        )

    def _response(self, response: Response) -> None:
        self.unanswered.discard(response.request)
        if response.status == 429:
            wait = response.headers.get("retry-after", "")
            self.retry_after = float(wait) if wait.isdecimal() else _DEFAULT_RETRY
        if _is_probe(response):
            self._probed_at = time.monotonic()
        if response.request.resource_type in ("fetch", "xhr"):
            self._answers.append(response)
        unexpected = response.status >= 400 and response.status not in self._excused
        if unexpected and not self._ours_or_unasked(response.url) and len(self._judging) < 100:
            self._judge_later(self._judge(response))

    def _judge_later(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._judging.add(task)
        task.add_done_callback(self._judging.discard)

    async def _judge(self, response: Response) -> None:
        method, status, code = response.request.method, response.status, None
        with contextlib.suppress(ValueError, RecursionError):
            code = error_code(json.loads(await _body(response, self._timeout)))
        if not self._policy.expects_api_error(method, response.url, status, code):
            check = CheckId.SERVER_ERROR if status >= 500 else CheckId.CLIENT_ERROR
            check = CheckId.UNNOTICED if _is_probe(response) else check
            quote = f"{method} {urlsplit(response.url).path} {code or ''}"
            headers = response.request.headers
            with contextlib.suppress(Error):
                headers = await response.request.all_headers()  # with the cookies
            sent = _as_evidence(response.request, headers)
            self._record.report(check, f"the app answered {status}", quote.strip(), sent)

    def _finished(self, request: Request) -> None:
        self.open.pop(request, None)
        self.unanswered.discard(request)

    def _failed(self, request: Request) -> None:
        self._finished(request)
        failure = request.failure or "failed"
        # The page or the browser gave up on it: Chromium says so after healthy streams too.
        if failure == "net::ERR_ABORTED" or self._muted or self._ours_or_unasked(request.url):
            return
        if not self._policy.expects_request_failure(request.method, request.url, failure):
            quote = f"{request.method} {urlsplit(request.url).path}"
            what, sent = f"a request failed with {failure}", _as_evidence(request, request.headers)
            self._record.report(CheckId.FAILED_REQUEST, what, quote, sent)
