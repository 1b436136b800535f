"""Adapters that break the contract, each wrapped around a healthy one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from qarig.core import Defects
from qarig.model_conformance import contract as c
from qarig.model_conformance.drivers.base import ProviderTarget, Upstream
from qarig.model_conformance.drivers.http import http_target

defects = Defects()
Stream = Callable[[c.ModelRequest], AsyncIterator[c.Event]]


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class AdapterDefect:
    """What it changes in a healthy adapter."""

    request: Callable[[c.ModelRequest], c.ModelRequest] = _same
    complete: Callable[[c.MessageComplete], c.MessageComplete] = _same
    error: Callable[[c.ProviderError], Exception] = _same
    info: Callable[[c.ModelInfo], c.ModelInfo] = _same
    around: Callable[[Stream, c.ModelRequest], AsyncIterator[c.Event]] = lambda s, r: s(r)

    def target(self, upstream: Upstream) -> ProviderTarget:
        healthy = http_target("messages", upstream)
        return replace(healthy, provider=_Wrapped(healthy.provider, self))


@dataclass
class _Wrapped:
    healthy: c.ProviderV1
    defect: AdapterDefect

    async def list_models(self) -> Sequence[c.ModelInfo]:
        return [self.defect.info(model) for model in await self.healthy.list_models()]

    async def stream(self, request: c.ModelRequest) -> AsyncIterator[c.Event]:
        try:
            async for event in self.defect.around(
                self.healthy.stream, self.defect.request(request)
            ):
                yield self.defect.complete(event) if isinstance(event, c.MessageComplete) else event
        except c.ProviderError as error:
            raise self.defect.error(error) from None


def _sets(**changes: Any) -> Callable[[Any], Any]:
    return lambda value: replace(value, **changes)


def _blocks(edit: Callable[[Any], Any]) -> Callable[[c.ModelRequest], c.ModelRequest]:
    """Edit every block of the conversation. `None` drops one."""

    def apply(request: c.ModelRequest) -> c.ModelRequest:
        edited = [
            c.Message(m.role, [*filter(None, map(edit, m.content))]) for m in request.messages
        ]
        return replace(request, messages=edited)

    return apply


def _drops(media_type: str) -> Callable[[c.ModelRequest], c.ModelRequest]:
    return _blocks(lambda block: None if getattr(block, "media_type", "") == media_type else block)


def _as_ours(block: Any) -> Any:
    data = getattr(block, "vendor", None)
    return replace(block, vendor=c.VendorData("anthropic", data.data)) if data else block


def _overlapping(reply: c.MessageComplete) -> c.MessageComplete:
    return replace(reply, usage=replace(reply.usage, input_tokens=reply.usage.prompt_tokens))


async def _trailing_delta(stream: Stream, request: c.ModelRequest) -> AsyncIterator[c.Event]:
    async for event in stream(request):
        yield event
    yield c.TextDelta("")


async def _retrying(stream: Stream, request: c.ModelRequest) -> AsyncIterator[c.Event]:
    try:
        events = [event async for event in stream(request)]
    except c.ProviderError:
        events = [event async for event in stream(request)]
    for event in events:
        yield event


async def _completing(stream: Stream, request: c.ModelRequest) -> AsyncIterator[c.Event]:
    try:
        async for event in stream(request):
            yield event
    except c.ProviderError:
        yield c.MessageComplete([], "end_turn", c.Usage())


def _trusting_prefix(reply: c.MessageComplete) -> c.MessageComplete:
    kept = [b for b in reply.content if getattr(b, "id", "toolu_").startswith("toolu_")]
    return replace(reply, content=kept)


def _misfiled(kind: c.ErrorKind) -> None:
    other: c.ErrorKind = "network" if kind == "server" else "server"
    _add(
        f"errors.{kind.replace('_', '-')}",
        f"{kind} is raised as {other}",
        error=lambda error: c.ProviderError(other, "planted") if error.kind == kind else error,
    )


def _add(check: str, what: str, **changes: Any) -> None:
    defects.add(f"adapter: {what}", AdapterDefect(**changes).target, f"provider.{check}")


_BAD_DEFAULT = c.Parameter(
    "qarig.depth", {"type": "integer", "minimum": 0, "maximum": 9}, default=True
)
_add("model-info", "the context window is 0", info=_sets(context_window=0))
_add("parameters", "True is an integer's default", info=_sets(parameters=[_BAD_DEFAULT]))
_add("parameters", "a declared parameter is not sent", request=_sets(params={}))
_add("text", "the message has no content", complete=_sets(content=[]))
_add("event-order", "a delta follows the message", around=_trailing_delta)
_add("usage", "usage is zero", complete=_sets(usage=c.Usage()))
_add("caching", "input also counts cached tokens", complete=_overlapping)
_add(
    "caching",
    "the cache mark is dropped",
    request=lambda r: replace(r, system=[c.SystemBlock(block.text) for block in r.system]),
)
_add("system", "only one block is sent", request=lambda r: replace(r, system=r.system[:1]))
_add("output-limit", "the limit is not sent", request=_sets(max_output_tokens=4000))
_add("output-limit", "a cut reply is whole", complete=_sets(stop_reason="end_turn"))
_add("tool-round-trip", "a call ends the turn", complete=_sets(stop_reason="end_turn"))
_add("tool-choice", "tool_choice is not sent", request=_sets(tool_choice="auto"))
_add(
    "thinking-replay",
    "thinking is not replayed",
    request=_blocks(lambda block: None if isinstance(block, c.ThinkingBlock) else block),
)
_add("foreign-data", "any vendor's data is replayed", request=_blocks(_as_ours))
_add("image", "images are dropped", request=_drops("image/png"))
_add("pdf", "PDFs are dropped", request=_drops("application/pdf"))
_add("text-document", "text documents are dropped", request=_drops("text/plain"))
for _kind in get_args(c.ErrorKind):
    if _kind != "aborted":
        _misfiled(_kind)
_add("errors.rate-limited", "the wait is lost", error=lambda e: c.ProviderError(e.kind, str(e)))
_add("errors.auth", "the library's own error leaks", error=lambda e: RuntimeError(e))
_add("no-retry", "it retries by itself", around=_retrying)
_add("cut-stream", "a cut stream is completed", around=_completing)
_add("abort", "the abort is ignored", request=_sets(abort=asyncio.Event()))
_add("legal-forms", "call ids need the usual prefix", complete=_trusting_prefix)
