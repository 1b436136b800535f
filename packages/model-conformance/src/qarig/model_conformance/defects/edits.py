"""Edits of JSON that work in any dialect."""

from collections.abc import Callable, Iterator
from typing import Any

from qarig.model_conformance.defects.relay import RelayedExchange

TEXT_KEYS = ("content", "text", "delta")
STOP_KEYS = ("finish_reason", "stop_reason", "finishReason")
USAGE_KEYS = ("usage", "usageMetadata")
INPUT_KEYS = ("prompt_tokens", "input_tokens", "promptTokenCount")
OUTPUT_KEYS = ("completion_tokens", "output_tokens", "candidatesTokenCount")
TOTAL_KEYS = ("total_tokens", "totalTokenCount")
LIMIT_KEYS = ("max_tokens", "max_output_tokens", "maxOutputTokens")
STOP_SEQUENCE_KEYS = ("stop", "stop_sequences", "stopSequences")
CHOICE_KEYS = ("tool_choice", "toolConfig")


def tables(data: Any) -> Iterator[dict[str, Any]]:
    """Every object in the data, however deep. Tool schemas are left out."""
    if isinstance(data, dict):
        yield data
    inner = [v for k, v in data.items() if k != "tools"] if isinstance(data, dict) else data
    for value in inner if isinstance(inner, list) else ():
        yield from tables(value)


def remove(data: Any, *keys: str) -> None:
    for table in list(tables(data)):
        for key in keys:
            table.pop(key, None)


def change(data: Any, keys: tuple[str, ...], kind: type, edit: Callable[[Any], object]) -> None:
    """Edit each value of this type under one of the keys."""
    for table in list(tables(data)):
        for key in keys:
            if type(table.get(key)) is kind:
                table[key] = edit(table[key])


def drop(data: Any, unwanted: Callable[[dict[str, Any]], object]) -> None:
    """Take these objects out of every list."""
    for table in list(tables(data)):
        for key, value in table.items():
            if isinstance(value, list):
                table[key] = [e for e in value if not (isinstance(e, dict) and unwanted(e))]


def calls(exchange: RelayedExchange) -> list[dict[str, Any]]:
    """The objects that hold a call's name."""
    return [
        t for t in tables(exchange.payloads) if str(t.get("name")).startswith(("get_", "save_"))
    ]


def set_id(exchange: RelayedExchange, new: str) -> None:
    """The response's own id, and not that of a call or an item."""
    for payload in exchange.payloads:
        body = payload.get("message") or payload.get("response") or payload
        body.update({key: new for key in ("id", "responseId") if key in body})


def without(exchange: RelayedExchange, name: str) -> None:
    if exchange.events:
        exchange.events = [event for event in exchange.events if not event.name.endswith(name)]


def fail(exchange: RelayedExchange, status: int = 500) -> None:
    """Replace the response by an error that fits every dialect's shape."""
    error = {"message": "planted", "type": "api_error", "code": status, "status": "INTERNAL"}
    exchange.status, exchange.events, exchange.body = (
        status,
        None,
        {"type": "error", "error": error},
    )
    exchange.reply_headers["content-type"] = "application/json"
