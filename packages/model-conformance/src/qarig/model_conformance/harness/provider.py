"""Runs requests through an adapter, for the checks."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qarig.core import Finding, Inconclusive, Skip, evidence
from qarig.core.waiting import OverdueError, finish_within
from qarig.model_conformance import contract as c
from qarig.model_conformance.drivers.base import ProviderTarget
from qarig.model_conformance.harness.prompts import Prompt, user
from qarig.model_fake import FakeModel, Request

_MOST_EVENTS = 100_000


@dataclass
class Call:
    events: list[object] = field(default_factory=list)
    error: BaseException | None = None
    hung: bool = False

    @property
    def complete(self) -> c.MessageComplete | None:
        return next((e for e in reversed(self.events) if isinstance(e, c.MessageComplete)), None)

    @property
    def ending(self) -> str:
        if isinstance(self.error, c.ProviderError):
            return f"{self.error.kind}: {self.error}"
        if self.error or self.hung:
            return f"{type(self.error).__name__}: {self.error}" if self.error else "it never ends"
        return "a complete message" if self.complete else "neither a message nor an error"

    def finding(self, summary: str) -> Finding:
        return Finding(summary, **evidence.stream(map(repr, self.events[-8:])))

    def failure(self) -> Finding:
        return self.finding(f"a valid request ends with {self.ending:.300}")


def text_of(blocks: Sequence[object], kind: type = c.TextBlock) -> str:
    return "".join(block.text for block in blocks if isinstance(block, kind))  # type: ignore[attr-defined]


@dataclass
class ProviderHarness:
    """What a check on an adapter is given. `fake` is its upstream, or `None` in live mode."""

    target: ProviderTarget
    fake: FakeModel | None
    timeout: float
    models: Sequence[c.ModelInfo] | Exception = ()

    def prepare(self, check_id: str) -> None:
        if check_id in self.target.supplied:
            raise Skip("the bridge supplies this itself")
        if self.fake:
            self.fake.reset()
            self.fake.configure(forms=())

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

    async def call(self, request: c.ModelRequest, call: Call | None = None) -> Call:
        call = call or Call()

        async def consume() -> None:
            async for event in self.target.provider.stream(request):
                call.events.append(event)
                if len(call.events) > _MOST_EVENTS:
                    raise OverdueError

        try:
            await finish_within(consume(), self.timeout)
        except OverdueError:
            call.hung = True
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            call.error = error
        return call

    async def reply(self, prompt: Prompt, **options: Any) -> c.MessageComplete:
        call = await self.call(self.request(prompt, **options))
        if not self.fake and isinstance(call.error, c.ProviderError) and call.error.retryable:
            raise Inconclusive(f"the endpoint failed for now ({call.ending})")
        if call.error or call.hung:
            raise call.failure()
        if not call.complete:
            raise Inconclusive.blocked_by(
                "provider.event-order", call.finding("MessageComplete never came")
            )
        return call.complete
