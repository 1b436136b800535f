"""Opens an adapter, in fixture or live mode, and runs requests through it."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

from qarig.core import (
    CannotRunError,
    Check,
    Checks,
    Finding,
    Inconclusive,
    Observed,
    Run,
    Skip,
    UsageError,
    check_model_url,
    load_target,
)
from qarig.core.processes.apps import leads_to_vendor
from qarig.core.waiting import OverdueError, finish_within
from qarig.model_conformance import contract as c
from qarig.model_conformance.endpoint.transport import find_key
from qarig.model_conformance.prompts import user
from qarig.model_conformance.providers.target import ProviderTarget, Upstream
from qarig.model_conformance.settings import Settings
from qarig.model_fake import FakeModel, Request

CHECKS = Checks["Rig"]()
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

    def blame(self, summary: str) -> Finding:
        return Finding(
            summary, stream={"events": list(map(repr, self.events[-8:])), "marked": None}
        )


def text_of(blocks: Sequence[object], kind: type = c.TextBlock) -> str:
    return "".join(block.text for block in blocks if isinstance(block, kind))  # type: ignore[attr-defined]


@dataclass
class Rig:
    target: ProviderTarget
    fake: FakeModel | None
    timeout: float
    models: Sequence[c.ModelInfo] | Exception = ()

    @property
    def info(self) -> c.ModelInfo:
        listed = () if isinstance(self.models, Exception) else self.models
        for model in listed:
            if getattr(model, "id", None) == self.target.model:
                return model
        raise Inconclusive("not judged: see provider.model-info")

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

    def request(self, prompt: str | Sequence[c.Message], **options: Any) -> c.ModelRequest:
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

    async def reply(self, prompt: str | Sequence[c.Message], **options: Any) -> c.MessageComplete:
        call = await self.call(self.request(prompt, **options))
        if not self.fake and isinstance(call.error, c.ProviderError) and call.error.retryable:
            raise Inconclusive(f"the endpoint failed for now ({call.ending})")
        if call.error or call.hung:
            raise call.blame(f"a valid request ends with {call.ending:.300}")
        if not call.complete:
            raise Inconclusive("not judged: see provider.event-order")
        return call.complete


def provider_checks() -> list[Check[Rig]]:
    def prepared(check: Check[Rig]) -> Callable[[Rig], Awaitable[Observed | None]]:
        async def run(rig: Rig) -> Observed | None:
            if check.id in rig.target.supplied:
                raise Skip("the bridge supplies this itself")
            if rig.fake:
                rig.fake.reset()
                rig.fake.configure(forms=())
            return await check.function(rig)

        return run

    return [replace(check, function=prepared(check), timeout=900) for check in CHECKS]


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _make(settings: Settings, upstream: Upstream | None) -> ProviderTarget:
    made: Any = settings.provider
    made = load_target("conformance", made) if isinstance(made, str) else made
    try:
        if callable(made):
            takes_upstream = bool(inspect.signature(made).parameters)
            if takes_upstream and upstream is None:
                raise UsageError("this provider takes an upstream: for live mode, give its URL")
            made = await _settled(made(upstream) if takes_upstream else made())
    except UsageError:
        raise
    except Exception as error:
        raise CannotRunError(
            f"making the provider failed: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(made, ProviderTarget):
        raise UsageError(
            f"the provider must be, or return, a ProviderTarget, not {type(made).__name__}"
        )
    return made


@asynccontextmanager
async def open_provider(settings: Settings, run: Run) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        fake, upstream = None, None
        if settings.url:
            url = check_model_url(settings.url).rstrip("/").removesuffix("/v1")
            upstream = Upstream(url, find_key(settings, url, run) or "none")
        elif not settings.live:
            fake = await stack.enter_async_context(FakeModel())
            upstream = Upstream(fake.url, fake.key)
        # An adapter that reads the environment must not find the user's real keys there.
        safe = {k: v for k, v in os.environ.items() if not leads_to_vendor(k)}
        with patch.dict(os.environ, safe | fake.env() if fake else {}, clear=bool(fake)):
            target = await _make(settings, upstream)
            stack.push_async_callback(lambda: _settled(target.teardown and target.teardown()))
            target = replace(target, model=settings.model or target.model)
            rig = Rig(target, fake, settings.timeout or (10.0 if fake else 120.0))
            try:
                rig.models = list(await finish_within(target.provider.list_models(), rig.timeout))
            except Exception as error:
                rig.models = error
            if fake:
                call = await rig.call(rig.request("Hello", max_output_tokens=16))
                if not fake.journal:
                    raise CannotRunError(
                        f"the fake model saw no request (the call ended with {call.ending:.200}). "
                        "Send requests to the `upstream` that the factory gets, or use --live"
                    )
            else:
                run.notice("live mode sends about 20 requests and spends at most 60,000 tokens")
            yield rig
