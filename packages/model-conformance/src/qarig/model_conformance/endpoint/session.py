"""One dialect of one endpoint: sends each request once, and keeps every response for the rules."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from qarig.core import Inconclusive
from qarig.model_conformance.contract import Message
from qarig.model_conformance.endpoint.probe import BUSY, Probe
from qarig.model_conformance.endpoint.transport import Transport
from qarig.model_conformance.prompts import user
from qarig.model_conformance.settings import Settings
from qarig.model_conformance.wire.ask import Ask
from qarig.model_conformance.wire.dialects import Dialect
from qarig.model_conformance.wire.response import retry_after

T = TypeVar("T")

_RETRIES = 2
_LONGEST_WAIT = 60.0
_BROKEN_AFTER = 2


class Session:
    def __init__(
        self,
        dialect: Dialect,
        transport: Transport,
        settings: Settings,
        url: str,
        key: str | None,
        nonce: str,
    ) -> None:
        self.dialect, self.transport = dialect, transport
        self.settings, self.nonce = settings, nonce
        self.base, self.headers = dialect.base(url, settings.prefix), dialect.headers(key)
        self.model = settings.model or "default"
        self.context_window = settings.context_window
        self.probes: list[Probe] = []
        self._quirks: dict[str, Any] = {}
        self._params: dict[str, Any] = {"temperature": 0}
        self._failures = 0
        self._known: dict[str, Probe] = {}
        self._tasks: dict[object, asyncio.Task[Any]] = {}
        self._turn = asyncio.Lock()

    def start(self, scenario: Callable[["Session"], Awaitable[T]]) -> "asyncio.Task[T]":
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

    def ask(self, prompt: str | Sequence[Message], **options: Any) -> Ask:
        messages = [user(prompt)] if isinstance(prompt, str) else prompt
        options.setdefault("max_output_tokens", self.settings.max_tokens)
        options["params"] = self._params | options.get("params", {})
        return Ask(options.pop("model", self.model), messages, **self._quirks, **options)

    async def send(self, name: str, ask: Ask, *, body: object = None, **how: Any) -> Probe:
        """One attempt, which the rules do not see. `body` replaces what the request encodes to."""
        probe = Probe(name, self.dialect.reading(ask))
        data = self.dialect.encode(ask) if body is None else body
        raw = data if isinstance(data, bytes) else json.dumps(data, ensure_ascii=False).encode()
        await self.transport.send(
            probe, self.base + self.dialect.path(ask), self.headers, raw, **how
        )
        return probe

    async def probe(self, name: str, ask: Ask, *, heavy: bool = False, **how: Any) -> Probe:
        """The response to the request of this name, sent the first time that it is needed.

        A `heavy` request may take a slow model longer than the limit, and is not blamed for it.
        """
        name += " (streamed)" if ask.stream else ""
        if name in self._known:
            return self._known[name]
        if self._failures >= _BROKEN_AFTER:
            raise Inconclusive(f"not run: see {self.dialect.name}.http.completes")
        probe = await self._send_politely(name, ask, **how)
        self._known[name] = probe
        if not (probe.slow or (probe.overdue and heavy)):
            probe.reading.expect("http.completes", not probe.trouble, probe.trouble or "")
            self.probes.append(probe)
            # Stalls add up even with answers between them: each costs a whole time limit.
            self._failures += probe.overdue or probe.unreachable
        return probe

    async def both(self, name: str, prompt: str | Sequence[Message], **options: Any) -> list[Probe]:
        """Unstreamed, then streamed."""
        heavy = options.pop("heavy", False)
        asks = (self.ask(prompt, stream=stream, **options) for stream in (False, True))
        return [await self.probe(name, ask, heavy=heavy) for ask in asks]

    async def _send_politely(self, name: str, ask: Ask, **how: Any) -> Probe:
        for attempt in range(_RETRIES):
            probe = await self.send(name, ask, **how)
            if (
                probe.status == 400
                and "body" not in how
                and (adapted := self._adapt(ask, probe.complaint))
            ):
                ask = adapted
                continue
            wait = retry_after(probe.headers)
            wait = (attempt + 1) / 2 if wait is None else wait
            if probe.status not in BUSY or wait > min(_LONGEST_WAIT, self.transport.time_left):
                return probe
            self.probes.append(probe)
            await asyncio.sleep(wait)
        return await self.send(name, ask, **how)

    def _adapt(self, ask: Ask, complaint: str) -> Ask | None:
        """Newer models refuse some ordinary parameters, and say which."""
        if "max_completion_tokens" in complaint and ask.limit_field == "max_tokens":
            self._quirks["limit_field"] = "max_completion_tokens"
            return replace(ask, limit_field="max_completion_tokens")
        if "temperature" in complaint and "temperature" in ask.params:
            self._params = {}
            return replace(ask, params={k: v for k, v in ask.params.items() if k != "temperature"})
        if "adaptive" in complaint and ask.params.get("thinking") == "on":
            return replace(ask, params={**ask.params, "thinking": "adaptive"})
        return None
