"""One dialect of one endpoint: sends each request once, and keeps every response for the rules."""

import asyncio
import json
from typing import Any

from qarig.core import Blocked, Check, Observed
from qarig.core.waiting import cancel_all
from qarig.model_conformance.harness.prompts import PLAIN, Prompt, user
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.harness.transport import Transport
from qarig.model_conformance.protocol.dialects import Dialect
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_conformance.protocol.response import retry_after

_RETRIES = 2
_PAUSE = 0.5
_LONGEST_BUSY = 65.0
"""Enough to sit out a limit on requests per minute."""
_OWNERS = {"text": "text.reply", "one tool": "tools.call"}


class EndpointHarness:
    """What a check on an endpoint is given: a client for one dialect."""

    latest: RecordedResponse
    """The response to the last request, also while it is still coming."""

    def __init__(self, dialect: Dialect, transport: Transport) -> None:
        self.dialect, self.transport = dialect, transport
        self.settings = settings = transport.settings
        self.base = dialect.base(transport.url, settings.prefix)
        self.headers = dialect.headers(transport.key)
        self.model = settings.model or "default"
        self.context_window = settings.context_window
        self.responses: list[RecordedResponse] = []
        self.shared: dict[str, Any] = {}
        """What a check has learned, for later checks."""
        self._overrides: dict[str, Any] = {}
        self._params: dict[str, Any] = {"temperature": 0}
        self._check_id = f"{dialect.name}.text.reply"
        self._known: dict[str, RecordedResponse] = {}
        self._tasks: dict[str, asyncio.Task[Observed | None]] = {}
        self._turn = asyncio.Lock()

    async def prepare(self, check_id: str) -> None:
        """The set-up of a check that is not one of the scenarios or rules."""
        self._check_id = check_id

    def start(self, scenario: Check["EndpointHarness"]) -> "asyncio.Task[Observed | None]":
        """Scenarios run once each, one at a time, so that none disturbs another."""

        async def in_turn() -> Observed | None:
            async with self._turn:
                self._check_id = scenario.id
                return await scenario.function(self)

        if scenario.id not in self._tasks:
            self._tasks[scenario.id] = asyncio.create_task(in_turn())
        return self._tasks[scenario.id]

    async def close(self) -> None:
        await cancel_all(*self._tasks.values())

    def request(self, prompt: Prompt, **options: Any) -> EndpointRequest:
        messages = [user(prompt)] if isinstance(prompt, str) else prompt
        options.setdefault("max_output_tokens", self.settings.max_tokens)
        options["params"] = self._params | options.get("params", {})
        return EndpointRequest(
            options.pop("model", self.model), messages, **self._overrides | options
        )

    async def send(self, name: str, prompt: Prompt, **options: Any) -> RecordedResponse:
        """One attempt, which the rules do not see. The options are `EndpointRequest`'s fields.

        Also: `body` replaces what it encodes to, and once `until(parsed)` holds the client leaves.
        `headers` and `query` are added to the dialect's own.
        A `heavy` request may take a slow model longer than the timeout, and that is no finding.
        """
        self.transport.require_running(self.dialect.name)
        body, client, until = (options.pop(key, None) for key in ("body", "client", "until"))
        headers, query = self.headers | options.pop("headers", {}), options.pop("query", "")
        heavy, generated = options.pop("heavy", False), options.pop("generated", ())
        request = self.request(prompt, **options)
        self.latest = response = RecordedResponse(
            name, self._check_id, self.dialect.parser(request), generated=generated
        )
        data = self.dialect.encode(request) if body is None else body
        if not isinstance(data, bytes):
            data = json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")
        url = self.base + self.dialect.path(request) + query
        await self._exchange(response, url, headers, data, client=client, until=until)
        if not (response.overdue and heavy):
            error = response.transport_error
            response.parsed.expect("http.completes", not error, error or "")
        if response.ok:
            self.transport.failing_since = None
        if response.has_reply:
            self.transport.run.saw_main_job()
        if response.overdue:
            self._count_stall(response)
        if response.failed and (cause := self._cause_of(response)):
            cause.prerequisite_reply()
        return response

    async def _exchange(self, response: RecordedResponse, *arguments: Any, **options: Any) -> None:
        await self.transport.send(response, *arguments, **options)

    def _cause_of(self, response: RecordedResponse) -> RecordedResponse | None:
        """A simpler request of another check that failed in the same way."""
        request = response.parsed.request
        with_tools = request.tools or (response.generated and '"tools"' in str(response.sent))
        for name in ("text", "one tool") if with_tools else ("text",):
            simpler = self._known.get(name + " (streamed)" * request.stream)
            if simpler and simpler.status == response.status:
                return simpler
        return None

    def require_streams(self) -> None:
        """For a check that would otherwise wait for a stream that cannot come."""
        if (first := self._known.get("text (streamed)")) and first.failed:
            first.prerequisite_reply()

    def _count_stall(self, response: RecordedResponse) -> None:
        """Each stall costs a whole timeout, and a hanging target must end within two minutes."""
        transport = self.transport
        scope = self.dialect.name if transport.side_by_side else None
        transport.stalls[scope] += 1
        if transport.stalls[scope] >= (2 if transport.local or self.settings.timeout else 1):
            self._halt(response, scope)

    def _halt(self, response: RecordedResponse, dialect: str | None) -> None:
        try:
            response.prerequisite_reply() if response.failed else response.require_usable()
        except Blocked as reason:
            self.transport.halted[dialect] = reason

    async def send_until_ok(self, name: str, seconds: float, **options: Any) -> RecordedResponse:
        """A plain request, repeated while the server fails. `timeout` replaces `seconds`."""
        allowed = self.settings.timeout or seconds
        while True:
            response = await self.send(name, PLAIN, **options)
            served = response.status == 200 and (options["stream"] or response.ok)
            if served or response.overdue or not self.transport.may_wait(_PAUSE, allowed=allowed):
                return response
            await asyncio.sleep(_PAUSE)

    async def fetch(self, name: str, prompt: Prompt, **options: Any) -> RecordedResponse:
        """Like `send`, but only once for each name, with retries, and for the rules to judge."""
        name += " (streamed)" if options.get("stream", True) else ""
        if name not in self._known:
            self._known[name] = response = await self._send_with_retries(name, prompt, options)
            # Whichever check asks first, these are the business of one.
            if owner := _OWNERS.get(name.removesuffix(" (streamed)")):
                response.owner = f"{self.dialect.name}.{owner}"
            self._keep(response)
            if response.unreachable:
                self._count_stall(response)
            basic = [self._known.get(key) for key in ("text", "text (streamed)")]
            if name.startswith("text (") and all(each and each.failed for each in basic):
                self._halt(response, self.dialect.name)
        return self._known[name]

    def _keep(self, response: RecordedResponse) -> None:
        """A rule's verdict must not depend on which of the generated requests were selected."""
        if not response.generated:
            self.responses.append(response)

    async def fetch_both(self, name: str, prompt: Prompt, **options: Any) -> list[RecordedResponse]:
        """Unstreamed, then streamed."""
        return [await self.fetch(name, prompt, stream=s, **options) for s in (False, True)]

    async def _send_with_retries(self, name: str, prompt: Prompt, options: Any) -> RecordedResponse:
        for attempt in range(_RETRIES):
            response = await self.send(name, prompt, **options)
            if response.status == 400 and "body" not in options and self._adapt(response, options):
                continue
            wait = retry_after(response.headers)
            wait = (attempt + 1) / 2 if wait is None else wait
            allowed = max(_LONGEST_BUSY, self.settings.timeout or 0)
            if response.status not in BUSY or not self.transport.may_wait(wait, allowed=allowed):
                return response
            self._keep(response)
            await asyncio.sleep(wait)
        return await self.send(name, prompt, **options)

    def _adapt(self, refusal: RecordedResponse, options: dict[str, Any]) -> bool:
        """Newer models refuse some ordinary parameters, and say which."""
        said, request = refusal.message, refusal.parsed.request
        if "max_completion_tokens" in said and request.limit_field == "max_tokens":
            self._overrides["limit_field"] = "max_completion_tokens"
        elif "temperature" in said and "temperature" in request.params:
            self._params = {}
        elif "adaptive" in said and request.params.get("thinking") == "on":
            options["params"] = options["params"] | {"thinking": "adaptive"}
        else:
            return False
        return True
