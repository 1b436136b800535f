"""Defects that show only when the upstream is known. As a script, this is such a gateway."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncGenerator
from functools import partial

import httpx

from qarig.core import Defects
from qarig.model_conformance.defects.edits import (
    INPUT_KEYS,
    LIMIT_KEYS,
    TEXT_KEYS,
    TOTAL_KEYS,
    change,
    fail,
    remove,
)
from qarig.model_conformance.defects.relay import Relay, RelayedExchange, relay_with
from qarig.model_conformance.defects.request_handling import (
    drop_bare_signature,
    drop_choice,
    drop_system,
)

defects = Defects()
_MEDIA = ("image_url", "source", "inlineData")

defects.caught_by("gateway.request-text", before=True)(drop_system)
defects.caught_by("gateway.request-tools", before=True)(drop_choice)


@defects.caught_by("gateway.request-tools", before=True)
def _(exchange: RelayedExchange) -> None:
    """a replayed call's arguments lose what is not ASCII"""
    text = json.dumps(exchange.request, ensure_ascii=False)
    exchange.request = json.loads(text.replace("ü", "?").replace(r"\\u00fc", "?"))


@defects.caught_by("gateway.request-tools", before=True)
def _(exchange: RelayedExchange) -> None:
    """a tool's schema loses `required`"""
    text = json.dumps(exchange.request)
    exchange.request = json.loads(text.replace(', "required": ["city"]', ""))


@defects.caught_by("gateway.request-options", before=True)
def _(exchange: RelayedExchange) -> None:
    """the token limit is replaced"""
    change(exchange.request, LIMIT_KEYS, int, lambda _: 4096)


@defects.caught_by("gateway.request-media", before=True)
def _(exchange: RelayedExchange) -> None:
    """an image is dropped"""
    keys = ("content", "parts")
    change(
        exchange.request, keys, list, lambda parts: [p for p in parts if not set(_MEDIA) & set(p)]
    )


@defects.caught_by("gateway.reply-text")
def _(exchange: RelayedExchange) -> None:
    """white space is collapsed"""
    change(exchange.payloads, TEXT_KEYS, str, lambda text: text.replace("  ", " "))


@defects.caught_by("gateway.reply-calls")
def _(exchange: RelayedExchange) -> None:
    """the second call gets the first one's name"""
    change(exchange.payloads, ("name",), str, lambda name: name.replace("get_time", "get_weather"))


@defects.caught_by("gateway.reply-usage")
def _(exchange: RelayedExchange) -> None:
    """usage is an estimate"""
    change(exchange.payloads, (*INPUT_KEYS, *TOTAL_KEYS), int, lambda count: count + 9)


@defects.caught_by("gateway.thinking", except_in=("messages",))
def _(exchange: RelayedExchange) -> None:
    """signatures are dropped"""
    remove(exchange.payloads, "encrypted_content", "thoughtSignature")


@defects.caught_by("gateway.thinking", except_in=("responses", "gemini"))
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


@defects.caught_by("gateway.retry-after")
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


async def _serve(*chosen: str) -> None:
    make = partial(relay_with, defects[chosen[0]]) if chosen else Relay
    async with make(os.environ["ANTHROPIC_BASE_URL"]).listen(int(os.environ["PORT"])):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
