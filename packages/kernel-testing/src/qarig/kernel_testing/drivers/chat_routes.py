"""Finds the route of a server whose protocol names none, by sending it a message."""

import asyncio
import contextlib
import json
import re
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from qarig.core import SSETooLargeError
from qarig.kernel_testing.drivers.options import AgentOptions
from qarig.kernel_testing.drivers.streams import Json
from qarig.kernel_testing.kit.client import exchange, read_events

_USUAL = (
    "/api/chat",
    "/",
    "/chat",
    "/agent",
    "/api/agent",
    "/ag-ui",
    "/agui",
    "/api/ag-ui",
    "/awp",
)
_LOOKS_LIKE_CHAT = re.compile(r"(?i)chat|agent|ag.?ui|assistant|copilot|stream")
_FIRST_EVENTS = {
    "ag-ui": re.compile(r'"type":\s*"(RUN|TEXT_MESSAGE)_[A-Z]+"'),
    "vercel": re.compile(r'"type":\s*"(start-step|text-start|text-delta)"'),
}
_WRONG_BODY = (400, 422)


class ChatOptions(AgentOptions):
    path: str | None = None
    """The route that takes the messages. Unset, it is looked for."""


class ChatRoute(NamedTuple):
    protocol: str
    path: str


def documented_routes(openapi: Any, agent: str | None) -> list[str]:
    """The POST routes that may take a chat. Nothing is sent to any other."""
    try:
        posts = {path: one["post"] for path, one in openapi["paths"].items() if "post" in one}
    except (KeyError, TypeError, AttributeError):
        return []
    return [
        re.sub(r"\{[^}]*\}", quote(agent or "default", safe=""), path)
        for path, operation in posts.items()
        if len(posts) == 1
        or (agent and re.fullmatch(r"/\{[^}]*\}/?", path))
        or _LOOKS_LIKE_CHAT.search(path)
        or "RunAgentInput" in json.dumps(operation)
    ]


def _bodies() -> Iterator[Json]:
    """First one that both protocols accept: a route may crash on the other protocol's own."""
    id, text = str(uuid.uuid4()), "Hello"
    said = {"id": id, "role": "user"}
    content, parts = {"content": text}, {"parts": [{"type": "text", "text": text}]}
    ag_ui: Json = {"threadId": id, "runId": id, "state": {}, "forwardedProps": {}}
    ag_ui |= {"tools": [], "context": []}
    vercel = {"id": id, "trigger": "submit-message"}
    yield {**ag_ui, **vercel, "messages": [{**said, **content, **parts}]}
    yield {**vercel, "messages": [{**said, **parts}]}
    yield {**ag_ui, "messages": [{**said, **content}]}


async def _protocol_at(url: str, options: ChatOptions, timeout: float) -> str | None:
    headers = {**options.headers_of("qa-probe"), "accept": "text/event-stream"}
    found = None
    with contextlib.suppress(httpx.HTTPError, SSETooLargeError, TimeoutError):
        # The first message may have to wait for imports, or for the route to be compiled.
        async with asyncio.timeout(3 * timeout):
            for body in _bodies():
                sent = {**body, **options.body}
                async with exchange(
                    "POST", url, headers=headers, json=sent, timeout=None
                ) as answer:
                    if answer.status_code in _WRONG_BODY:
                        continue
                    found = "vercel" if "x-vercel-ai-ui-message-stream" in answer.headers else None
                    async for event in read_events(answer):
                        fits = (name for name, f in _FIRST_EVENTS.items() if f.search(event.data))
                        found = found or next(fits, None)
                    break
    return found


async def find_chat_route(
    at: str, options: ChatOptions, timeout: float, protocol: str | None = None
) -> ChatRoute | None:
    """The first route that speaks this protocol, or either."""
    paths = [f"/{options.path.lstrip('/')}"] if options.path else []
    if not paths:
        with contextlib.suppress(httpx.HTTPError, ValueError):
            headers = options.headers_of("qa-probe")
            async with exchange("GET", f"{at}/openapi.json", headers=headers) as answer:
                paths = documented_routes(json.loads(await answer.aread()), options.agent)
        # An app that is mounted in another answers only with the slash.
        paths += [*_USUAL, *(f"{path.rstrip('/')}/" for path in _USUAL)]
    for path in dict.fromkeys(paths):
        found = await _protocol_at(at + path, options, timeout)
        if found and protocol in (None, found):
            return ChatRoute(found, path)
    return None
