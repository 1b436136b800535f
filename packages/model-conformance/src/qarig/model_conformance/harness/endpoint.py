"""One dialect of one endpoint: sends each request once, and keeps every response for the rules."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from qarig.core import Inconclusive
from qarig.model_conformance.contract import Message
from qarig.model_conformance.harness.prompts import user
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.harness.transport import Transport
from qarig.model_conformance.protocol.dialects import Dialect
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_conformance.protocol.response import retry_after
from qarig.model_conformance.settings import ConformanceSettings

T = TypeVar("T")

_RETRIES = 2
_LONGEST_WAIT = 60.0
_BROKEN_AFTER = 2


class EndpointHarness:
    """What a check on an endpoint is given: a client for one dialect."""

    def __init__(
        self,
        dialect: Dialect,
        transport: Transport,
        settings: ConformanceSettings,
        url: str,
        key: str | None,
        nonce: str,
    ) -> None:
        self.dialect, self.transport = dialect, transport
        self.settings, self.nonce = settings, nonce
        self.base, self.headers = dialect.base(url, settings.prefix), dialect.headers(key)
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

    def request(self, prompt: str | Sequence[Message], **options: Any) -> EndpointRequest:
        messages = [user(prompt)] if isinstance(prompt, str) else prompt
        options.setdefault("max_output_tokens", self.settings.max_tokens)
        options["params"] = self._params | options.get("params", {})
        return EndpointRequest(
            options.pop("model", self.model), messages, **self._overrides, **options
        )

    async def send(
        self, name: str, request: EndpointRequest, *, body: object = None, **how: Any
    ) -> RecordedResponse:
        """One attempt, which the rules do not see. `body` replaces what the request encodes to."""
        response = RecordedResponse(name, self.dialect.parser(request))
        data = self.dialect.encode(request) if body is None else body
        raw = data if isinstance(data, bytes) else json.dumps(data, ensure_ascii=False).encode()
        await self.transport.send(
            response, self.base + self.dialect.path(request), self.headers, raw, **how
        )
        return response

    async def fetch(
        self, name: str, request: EndpointRequest, *, heavy: bool = False, **how: Any
    ) -> RecordedResponse:
        """The response to the request of this name, sent the first time that it is needed.

        A `heavy` request may take a slow model longer than the limit, and that is no finding.
        """
        name += " (streamed)" if request.stream else ""
        if name in self._known:
            return self._known[name]
        if self._failures >= _BROKEN_AFTER:
            raise Inconclusive.blocked_by(f"{self.dialect.name}.http.completes")
        response = await self._send_with_retries(name, request, **how)
        self._known[name] = response
        if not (response.slow or (response.overdue and heavy)):
            response.parsed.expect(
                "http.completes", not response.transport_error, response.transport_error or ""
            )
            self.responses.append(response)
            # Stalls add up even with answers between them: each costs a whole time limit.
            self._failures += response.overdue or response.unreachable
        return response

    async def fetch_both(
        self, name: str, prompt: str | Sequence[Message], **options: Any
    ) -> list[RecordedResponse]:
        """Unstreamed, then streamed."""
        heavy = options.pop("heavy", False)
        requests = (self.request(prompt, stream=stream, **options) for stream in (False, True))
        return [await self.fetch(name, request, heavy=heavy) for request in requests]

    async def _send_with_retries(
        self, name: str, request: EndpointRequest, **how: Any
    ) -> RecordedResponse:
        for attempt in range(_RETRIES):
            response = await self.send(name, request, **how)
            if (
                response.status == 400
                and "body" not in how
                and (adapted := self._adapt(request, response.error_text))
            ):
                request = adapted
                continue
            wait = retry_after(response.headers)
            wait = (attempt + 1) / 2 if wait is None else wait
            if response.status not in BUSY or wait > min(_LONGEST_WAIT, self.transport.time_left):
                return response
            self.responses.append(response)
            await asyncio.sleep(wait)
        return await self.send(name, request, **how)

    def _adapt(self, request: EndpointRequest, error_text: str) -> EndpointRequest | None:
        """Newer models refuse some ordinary parameters, and say which."""
        if "max_completion_tokens" in error_text and request.limit_field == "max_tokens":
            self._overrides["limit_field"] = "max_completion_tokens"
            return replace(request, limit_field="max_completion_tokens")
        if "temperature" in error_text and "temperature" in request.params:
            self._params = {}
            return replace(
                request, params={k: v for k, v in request.params.items() if k != "temperature"}
            )
        if "adaptive" in error_text and request.params.get("thinking") == "on":
            return replace(request, params={**request.params, "thinking": "adaptive"})
        return None
