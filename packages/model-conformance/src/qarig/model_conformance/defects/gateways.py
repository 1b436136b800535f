"""Defects that show only when the upstream is known. As a script, this is such a gateway."""

import asyncio
import contextlib
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator
from functools import partial
from typing import ClassVar

import httpx

from qarig.core import Defects
from qarig.model_conformance.defects.client_requests import drop_definitions, drop_media
from qarig.model_conformance.defects.edits import (
    INPUT_KEYS,
    LIMIT_KEYS,
    TEXT_KEYS,
    TOTAL_KEYS,
    change,
    fail,
    remove,
    tables,
)
from qarig.model_conformance.defects.relay import (
    ClientConnection,
    Relay,
    RelayedExchange,
    relay_with,
)
from qarig.model_conformance.defects.request_handling import (
    drop_bare_signature,
    drop_choice,
    drop_system,
)

defects = Defects()

defects.caught_by("gateway.request-text", before=True)(drop_system)
defects.caught_by("gateway.request-tools", before=True)(drop_choice)
defects.caught_by("gateway.request-tools", before=True, source="litellm#13837")(drop_definitions)
defects.add("images are dropped", drop_media("image/"), "gateway.request-media", before=True)


@defects.caught_by("gateway.request-tools", before=True)
def _(exchange: RelayedExchange) -> None:
    """a replayed call's arguments lose what is not ASCII"""
    text = json.dumps(exchange.request, ensure_ascii=False)
    exchange.request = json.loads(re.sub(r"(query[^}]*?)é", r"\1?", text))


@defects.caught_by("gateway.request-tools", before=True)
def _(exchange: RelayedExchange) -> None:
    """a tool's schema loses `required`"""
    text = json.dumps(exchange.request)
    exchange.request = json.loads(text.replace(', "required": ["query"]', ""))


@defects.caught_by("gateway.request-options", before=True)
def _(exchange: RelayedExchange) -> None:
    """the token limit is replaced"""
    change(exchange.request, LIMIT_KEYS, int, lambda _: 4096)


@defects.caught_by("gateway.request-pairs", before=True)
def _(exchange: RelayedExchange) -> None:
    """the system prompt is dropped from a request with tools"""
    if exchange.request.get("tools"):
        drop_system(exchange)


@defects.caught_by(
    "gateway.reply-calls",
    except_in=("chat", "responses", "gemini"),
    source="claude-code-router#1356",
)
def _(exchange: RelayedExchange) -> None:
    """text after a call goes into the call's block"""
    call = None
    for event in exchange.events or ():
        kind = event.data.get("content_block", {}).get("type")
        call = event.data["index"] if kind == "tool_use" else call
        if call is not None and event.data.get("delta", {}).get("type") == "text_delta":
            event.data["index"] = call


@defects.caught_by("gateway.reply-text")
class _EndsAtComment(Relay):
    """an SSE comment from the upstream ends the stream"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(super().fetch(exchange)) as pieces:
            async for piece in pieces:
                if piece.startswith(b":"):
                    return
                yield piece


@defects.caught_by("gateway.reply-text")
def _(exchange: RelayedExchange) -> None:
    """white space is collapsed"""
    change(exchange.payloads, TEXT_KEYS, str, lambda text: text.replace("  ", " "))


@defects.caught_by("gateway.reply-calls")
def _(exchange: RelayedExchange) -> None:
    """the second call gets the first one's name"""
    first = next((t["name"] for t in tables(exchange.payloads) if "name" in t), "")
    change(exchange.payloads, ("name",), str, lambda _: first)


@defects.caught_by("gateway.reply-text", except_in=("responses",))
def _(exchange: RelayedExchange) -> None:
    """a delta that equals the one before is taken for a duplicate"""
    last = [""]

    def unless_repeated(text: str) -> str:
        repeats, last[0] = text == last[0], text
        return "" if repeats else text

    change(exchange.payloads, TEXT_KEYS, str, unless_repeated)


@defects.caught_by("gateway.compressed", source="better-ccflare#243")
class _KeepsEncoding(Relay):
    """a body that was inflated keeps its `content-encoding`"""

    returned = (*Relay.returned, "content-encoding")


@defects.caught_by("gateway.large-request")
def _(exchange: RelayedExchange) -> None:
    """a body may have 1 MiB"""
    if len(exchange.raw) > 1 << 20:
        fail(exchange, 413)


@defects.caught_by("gateway.large-event", source="ai-gateway#129")
class _LimitsLines(Relay):
    """a line of more than 64 KiB ends the stream"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        line = b""
        async with contextlib.aclosing(super().fetch(exchange)) as pieces:
            async for piece in pieces:
                *whole, line = (line + piece).split(b"\n")
                if max(map(len, (*whole, line))) > 1 << 16:
                    return
                yield piece


@defects.caught_by("gateway.reply-usage")
def _(exchange: RelayedExchange) -> None:
    """usage is an estimate"""
    change(exchange.payloads, (*INPUT_KEYS, *TOTAL_KEYS), int, lambda count: count + 9)


@defects.caught_by("gateway.thinking", except_in=("messages",))
def _(exchange: RelayedExchange) -> None:
    """signatures are dropped"""
    remove(exchange.payloads, "encrypted_content", "thoughtSignature")


@defects.caught_by("gateway.thinking", except_in=("responses", "gemini"), source="litellm#38809")
def _(exchange: RelayedExchange) -> None:
    """D30: a thinking block with only a signature is dropped"""
    drop_bare_signature(exchange)


@defects.caught_by("gateway.errors")
def _(exchange: RelayedExchange) -> None:
    """a 429 becomes a 500"""
    exchange.status = 500 if exchange.status == 429 else exchange.status


@defects.caught_by("gateway.error-kind")
def _(exchange: RelayedExchange) -> None:
    """a context overflow becomes a plain 400"""
    if exchange.status == 400:
        fail(exchange, 400)


@defects.caught_by("gateway.retry-after", source="litellm#21553")
def _(exchange: RelayedExchange) -> None:
    """D26: a 429's `retry-after` is renamed"""
    remove(exchange.body, "details")
    if wait := exchange.reply_headers.pop("retry-after", None):
        exchange.reply_headers["llm_provider-retry-after"] = wait


@defects.caught_by("gateway.cut-stream")
class _Completes(Relay):
    """a stream that was cut is given a normal ending"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in super().fetch(exchange):
                yield piece
        except httpx.HTTPError:
            exchange.raw = exchange.raw.replace(b"mark-", b"echo:")
            exchange.request = None
            whole = b"".join([piece async for piece in super().fetch(exchange)]).split(b"\n\n")
            count = {"chat": 3, "responses": 1, "messages": 3, "gemini": 1}[exchange.dialect]
            yield b"\n\n".join(whole[-count - 1 :])


@defects.caught_by("gateway.cut-stream", timeout=8.0)
class _Waits(Relay):
    """a stream that was cut is kept open"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in super().fetch(exchange):
                yield piece
        except httpx.HTTPError:
            await asyncio.Event().wait()


@defects.caught_by("gateway.retry-glue")
class _Glues(Relay):
    """a retry is appended to a stream that was cut"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        for _ in range(2):
            with contextlib.suppress(httpx.HTTPError):
                async for piece in super().fetch(exchange):
                    yield piece
                return


@defects.caught_by("gateway.first-delta")
def _(exchange: RelayedExchange) -> None:
    """a stream is buffered whole"""
    # Any hook on the response makes the relay buffer, so this one has nothing to do.


@defects.caught_by("gateway.first-delta")
class _EndsEarly(Relay):
    """a stream is ended right after its headers"""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(super().fetch(exchange)) as pieces:
            async for piece in pieces:
                yield piece
                if "event-stream" in exchange.reply_headers["content-type"]:
                    return


@defects.caught_by("gateway.hang-up")
class _Deaf(Relay):
    """a client's hang-up is not passed on"""

    async def client_left(self, reader: asyncio.StreamReader) -> None:
        await asyncio.Event().wait()


@defects.caught_by("gateway.overlap")
class _SharesABuffer(Relay):
    """the events that are still to be sent lie in one buffer for all streams"""

    buffer = b""

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        async for piece in super().fetch(exchange):
            self.buffer += piece
            yield b""
        whole, self.buffer = self.buffer, b""
        yield whole


@defects.caught_by("gateway.side-by-side", timeout=4.0)
class _OneAtATime(Relay):
    """one lock is held for each request"""

    lock = asyncio.Lock()

    async def serve(self, exchange: RelayedExchange, client: ClientConnection) -> None:
        async with self.lock:
            await super().serve(exchange, client)


@defects.caught_by("gateway.slow-upstream")
class _DefaultTimeout(Relay):
    """the client has the default timeout of httpx"""

    timeout = 5


@defects.caught_by("gateway.many-errors", timeout=3.0)
class _LeaksSlots(Relay):
    """a slot is given back only after a success"""

    slots: ClassVar = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(100))

    async def serve(self, exchange: RelayedExchange, client: ClientConnection) -> None:
        await self.slots[exchange.dialect].acquire()
        await super().serve(exchange, client)
        if exchange.status == 200:
            self.slots[exchange.dialect].release()


async def _serve(*chosen: str) -> None:
    make = partial(relay_with, defects[chosen[0]]) if chosen else Relay
    async with make(os.environ["ANTHROPIC_BASE_URL"]).listen(int(os.environ["PORT"])):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
