"""One dialect of one endpoint: sends each request once, and keeps every response for the rules."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from qarig.core import Inconclusive
from qarig.model_conformance.harness.prompts import Prompt, user
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.harness.transport import Transport
from qarig.model_conformance.protocol.dialects import Dialect
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_conformance.protocol.response import retry_after

T = TypeVar("T")

_RETRIES = 2
_LONGEST_WAIT = 60.0
_BROKEN_AFTER = 2


class EndpointHarness:
    """What a check on an endpoint is given: a client for one dialect."""

    def __init__(self, dialect: Dialect, transport: Transport) -> None:
        self.dialect, self.transport = dialect, transport
        self.settings = settings = transport.settings
        self.base = dialect.base(transport.url, settings.prefix)
        self.headers = dialect.headers(transport.key)
        self.model = settings.model or "default"
        self.context_window = settings.context_window
        self.responses: list[RecordedResponse] = []
        self._overrides: dict[str, Any] = {}
        self._params: dict[str, Any] = {"temperature": 0}
        self._failures = 0
        self._known: dict[str, RecordedResponse] = {}
        self._tasks: dict[object, asyncio.Task[Any]] = {}
        self._turn = asyncio.Lock()

    async def prepare(self) -> None:
        """The set-up of a check that is not one of the scenarios or rules."""

    def start(self, scenario: Callable[["EndpointHarness"], Awaitable[T]]) -> "asyncio.Task[T]":
        """Scenarios run once each, one at a time, so that none disturbs another."""

        async def in_turn() -> T:
            async with self._turn:
                return await scenario(self)

        if scenario not in self._tasks:
            self._tasks[scenario] = asyncio.create_task(in_turn())
        return self._tasks[scenario]

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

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
        """
        body, client, until = (options.pop(key, None) for key in ("body", "client", "until"))
        request = self.request(prompt, **options)
        response = RecordedResponse(name, self.dialect.parser(request))
        data = self.dialect.encode(request) if body is None else body
        raw = data if isinstance(data, bytes) else json.dumps(data, ensure_ascii=False).encode()
        url = self.base + self.dialect.path(request)
        await self.transport.send(response, url, self.headers, raw, client=client, until=until)
        return response

    async def fetch(self, name: str, prompt: Prompt, **options: Any) -> RecordedResponse:
        """The response to the request of this name, sent the first time that it is needed.

        With `heavy=True` a slow model may take longer than the limit, and that is no finding.
        """
        heavy = options.pop("heavy", False)
        name += " (streamed)" if options.get("stream", True) else ""
        if name in self._known:
            return self._known[name]
        if self._failures >= _BROKEN_AFTER:
            raise Inconclusive.blocked_by(f"{self.dialect.name}.http.completes")
        self._known[name] = response = await self._send_with_retries(name, prompt, options)
        if not (response.slow or (response.overdue and heavy)):
            error = response.transport_error
            response.parsed.expect("http.completes", not error, error or "")
            self.responses.append(response)
            # Stalls add up even with answers between them: each costs a whole time limit.
            self._failures += response.overdue or response.unreachable
        return response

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
            if response.status not in BUSY or wait > min(_LONGEST_WAIT, self.transport.time_left):
                return response
            self.responses.append(response)
            await asyncio.sleep(wait)
        return await self.send(name, prompt, **options)

    def _adapt(self, refusal: RecordedResponse, options: dict[str, Any]) -> bool:
        """Newer models refuse some ordinary parameters, and say which."""
        said, request = refusal.error_text, refusal.parsed.request
        if "max_completion_tokens" in said and request.limit_field == "max_tokens":
            self._overrides["limit_field"] = "max_completion_tokens"
        elif "temperature" in said and "temperature" in request.params:
            self._params = {}
        elif "adaptive" in said and request.params.get("thinking") == "on":
            options["params"] = options["params"] | {"thinking": "adaptive"}
        else:
            return False
        return True
