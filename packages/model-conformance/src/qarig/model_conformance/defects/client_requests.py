"""Defects that only the requests of real clients show. A `source` is a public report of one."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from qarig.core import Defects
from qarig.model_conformance.defects.edits import change, drop, fail, tables
from qarig.model_conformance.defects.relay import RelayedExchange
from qarig.model_conformance.grammar.profiles import PROFILES
from qarig.model_conformance.grammar.shapes import fields, shapes

defects = Defects()


def _only(dialect: str) -> tuple[str, ...]:
    return tuple({"chat", "responses", "messages", "gemini"} - {dialect})


def _refuses(name: str, shape: str, check: str, dialect: str, source: str = "") -> None:
    def hook(exchange: RelayedExchange) -> None:
        if shape in shapes(exchange.request):
            fail(exchange, 400)

    defects.add(f"{name} gets a 400", hook, check, except_in=_only(dialect), source=source)


_refuses("a `system` entry", "messages[system]", "request.extensions", "messages", "vllm#44000")
_refuses("a hosted tool", "tools[web_search]", "request.extensions", "responses", "llama.cpp#20156")
_refuses(
    "a named `tool_choice`",
    "tool_choice.function",
    "tools.choice-named",
    "chat",
    "lmstudio-bug-tracker#670",
)
_refuses("a message's `name`", "messages[user].name", "request.extensions", "chat")
_refuses("`safetySettings`", "safetySettings", "request.extensions", "gemini")


@defects.caught_by("request.options")
def _(exchange: RelayedExchange) -> None:
    """`top_p` is an unknown field"""
    if {"top_p", "generationConfig.topP"} & shapes(exchange.request):
        fail(exchange, 400)


@defects.caught_by("text.system", before=True, except_in=_only("responses"), source="ollama#18305")
def drop_developer(exchange: RelayedExchange) -> None:
    """a `developer` item is dropped"""
    drop(exchange.request, lambda entry: entry.get("role") == "developer")


@defects.caught_by("text.turns", before=True, except_in=_only("responses"), source="sglang#17853")
def _(exchange: RelayedExchange) -> None:
    """`input_text` parts are blanked"""
    for part in tables(exchange.request):
        part |= {"text": ""} if part.get("type") == "input_text" else {}


@defects.caught_by("tools.definitions", before=True, source="litellm#13837")
def drop_definitions(exchange: RelayedExchange) -> None:
    """a schema loses `$defs`"""
    for path, holder, key in list(fields(exchange.request)):
        if path == "schema.$defs":
            del holder[key]


@defects.caught_by(
    "tools.definitions", *sorted({f"client.{profile.client}" for profile in PROFILES}), before=True
)
def _(exchange: RelayedExchange) -> None:
    """all tools are dropped"""
    for key in ("tools", "tool_choice", "toolConfig"):
        exchange.request.pop(key, None)


@defects.caught_by("tools.results", before=True)
def _(exchange: RelayedExchange) -> None:
    """a tool's result is emptied"""
    for table in list(tables(exchange.request)):
        if {"tool_call_id", "tool_use_id"} & set(table):
            table["content"] = ""
        table |= {"output": ""} if "output" in table else {}


def _holds(media_type: str, entry: dict[str, Any]) -> bool:
    return not {"role", "tool_use_id", "call_id", "functionResponse"} & set(entry) and (
        media_type in json.dumps(entry)
    )


def drop_media(media_type: str) -> Callable[[RelayedExchange], None]:
    return lambda exchange: drop(exchange.request, partial(_holds, media_type))


defects.add("images are dropped", drop_media("image/"), "media.image", before=True)
defects.add("PDFs are dropped", drop_media("application/pdf"), "media.pdf", before=True)
defects.add(
    "text documents are dropped",
    drop_media("text/plain"),
    "media.text-document",
    before=True,
    except_in=("chat",),
)


@defects.caught_by("media.text-document", before=True, except_in=_only("chat"))
def _(exchange: RelayedExchange) -> None:
    """a text that starts with a file's name is taken for an attachment, and dropped"""
    drop(exchange.request, lambda part: str(part.get("text")).startswith("notes.txt"))


@defects.caught_by("media.image", before=True, except_in=_only("messages"), source="litellm#23712")
def drop_result_images(exchange: RelayedExchange) -> None:
    """an image in a tool's result is dropped"""
    for result in [table for table in tables(exchange.request) if "tool_use_id" in table]:
        drop(result, lambda part: part.get("type") == "image")


@defects.caught_by("tools.arguments-empty", source="agentgateway#3002")
def _(exchange: RelayedExchange) -> None:
    """a streamed call without arguments has none, not even `{}`"""
    streamed = exchange.events and exchange.payloads
    change(streamed, ("arguments", "delta"), str, lambda text: "" if text == "{}" else text)
