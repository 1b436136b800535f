"""Runs requests through an adapter, for the checks."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from qarig.core import Blocked, Finding, Inconclusive, Run, Skip, evidence
from qarig.core.sanitize import excerpt
from qarig.core.waiting import OverdueError, finish_within
from qarig.model_conformance import contract as c
from qarig.model_conformance.drivers.base import ProviderTarget
from qarig.model_conformance.harness.findings import stable_finding
from qarig.model_conformance.harness.prompts import Prompt, user
from qarig.model_fake import FakeModel, Request

_MOST_EVENTS = 100_000
BRIEF_TIMEOUT = 15.0
"""Seconds for what needs no long reply, unless the user sets `timeout`."""


@dataclass
class Call:
    events: list[object] = field(default_factory=list)
    error: BaseException | None = None
    hung: bool = False
    refusal: str | None = None
    """Why the fake model refused the request that the adapter sent."""

    @property
    def complete(self) -> c.MessageComplete | None:
        return next((e for e in reversed(self.events) if isinstance(e, c.MessageComplete)), None)

    @property
    def ending(self) -> str:
        if isinstance(self.error, c.ProviderError):
            return f"{self.error.kind}: {excerpt(str(self.error))!r}"
        if self.hung:
            return "a stall"
        if self.error:
            return f"{type(self.error).__name__}: {excerpt(str(self.error))!r}"
        return "a complete message" if self.complete else "neither a message nor an error"

    def finding(self, summary: str) -> Finding:
        return stable_finding(summary, self.refusal, **evidence.stream(map(repr, self.events)))

    def failure(self) -> Finding:
        return self.finding(f"a valid request ends with {self.ending}")

    def blocked(self, owner: str = "provider.text") -> Blocked:
        """For a check that only builds on this call, which did not complete."""
        if self.error or self.hung:
            return Inconclusive.blocked_by(owner, self.failure())
        never = self.finding("MessageComplete must come once, but came 0 times")
        return Inconclusive.blocked_by("provider.event-order", never)


def text_of(blocks: Sequence[object], kind: type = c.TextBlock) -> str:
    return "".join(block.text for block in blocks if isinstance(block, kind))  # type: ignore[attr-defined]


@dataclass
class ProviderHarness:
    """What a check on an adapter is given. `fake` is its upstream, or `None` in live mode."""

    target: ProviderTarget
    fake: FakeModel | None
    run: Run
    timeout: float
    """The longest silence of a call, in seconds."""
    brief_timeout: float
    models: Sequence[c.ModelInfo] | Exception = ()
    _plain_request_fails: bool = False
    _stalled: bool = False
    _halted: Blocked | None = None

    async def send_plain_request(self, timeout: float) -> Call:
        """An adapter that stalls even on this gets no more: each would cost a whole timeout."""
        call = await self.call(self.request("Hello", max_output_tokens=16), timeout=timeout)
        if call.hung:
            self._halted = call.blocked()
        elif isinstance(call.error, c.ProviderError) and call.error.kind == "timeout":
            self._halted = Blocked(f"even a plain request ends with {call.ending}")
        self._plain_request_fails, self._stalled = bool(call.error), False
        return call

    async def prepare(self, check_id: str) -> None:
        if check_id in self.target.supplied:
            raise Skip("the bridge supplies this itself")
        if self.fake:
            self.fake.reset()
            self.fake.configure(forms=())
        if self._stalled and not self._halted:
            await self.send_plain_request(self.brief_timeout)
            await self.prepare(check_id)
        if self._halted and check_id != "provider.model-info":
            raise self._halted

    @property
    def info(self) -> c.ModelInfo:
        listed = () if isinstance(self.models, Exception) else self.models
        for model in listed:
            if getattr(model, "id", None) == self.target.model:
                return model
        raise Inconclusive.blocked_by(
            "provider.model-info",
            Finding(f"list_models does not list {self.target.model}", listed=self.models),
        )

    def needs(self, capability: str) -> None:
        if not getattr(self.info.capabilities, capability):
            raise Skip(f"the model does not declare the capability `{capability}`")

    def fixture(self) -> FakeModel:
        if self.fake is None:
            raise Skip("this needs fixture mode, where the upstream is the fake model")
        return self.fake

    def sent(self) -> Request | None:
        """In fixture mode, the last request that the adapter sent."""
        return self.fake.journal[-1].request if self.fake and self.fake.journal else None

    def request(self, prompt: Prompt, **options: Any) -> c.ModelRequest:
        messages = [user(prompt)] if isinstance(prompt, str) else prompt
        return c.ModelRequest(self.target.model, messages, **options)

    async def call(
        self, request: c.ModelRequest, call: Call | None = None, *, timeout: float | None = None
    ) -> Call:
        """Run a request to its end, its error or its stall. Each event renews the timeout."""
        call, limit = call or Call(), timeout or self.timeout
        deadline, sent_before = (
            time.monotonic() + limit,
            len(self.fake.journal if self.fake else ()),
        )

        async def consume() -> None:
            nonlocal deadline
            async for event in self.target.provider.stream(request):
                call.events.append(event)
                if len(call.events) > _MOST_EVENTS:
                    raise OverdueError
                if getattr(event, "text", "") and len(call.events) <= request.max_output_tokens:
                    deadline = time.monotonic() + limit

        task = asyncio.ensure_future(consume())
        try:
            while not task.done() and (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([task], timeout=left)
            await finish_within(task, 0)
        except OverdueError:
            call.hung = self._stalled = True
        except (Exception, asyncio.CancelledError) as error:
            if (current := asyncio.current_task()) and current.cancelling():
                with suppress(Exception):
                    await finish_within(task, 0)
                raise
            call.error = error
        for exchange in self.fake.journal[sent_before:] if self.fake else ():
            if exchange.refused:
                call.refusal = f"{exchange.status} {excerpt(exchange.error or '', 400)!r}"
        if call.complete and call.complete.content and not call.error:
            self.run.saw_main_job()
        return call

    def require_available(self, call: Call) -> None:
        """A real endpoint may be busy, and that is not the adapter's fault."""
        if not self.fake and isinstance(call.error, c.ProviderError) and call.error.retryable:
            self._stalled |= call.error.kind == "timeout"
            raise Blocked(f"the endpoint failed for now ({call.ending})")

    async def reply(self, prompt: Prompt, **options: Any) -> c.MessageComplete:
        self.require_available(call := await self.call(self.request(prompt, **options)))
        if call.error or call.hung:
            raise call.blocked() if self._plain_request_fails else call.failure()
        if not call.complete:
            raise call.blocked()
        return call.complete
