"""Renders Anthropic Messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qarig.model_fake.datamodel import Answer, ApiError, Block, ErrorKind, Frame, Request, Wire
from qarig.model_fake.dialects.dialect import STATUS, Dialect, error_wire, json_object, json_text
from qarig.model_fake.dialects.messages_input import parse
from qarig.model_fake.stop_reasons import word_for

_ERROR_TYPES: dict[ErrorKind, str] = {
    "auth": "authentication_error",
    "permission": "permission_error",
    "not_found": "not_found_error",
    "too_large": "request_too_large",
    "rate_limit": "rate_limit_error",
    "server": "api_error",
    "overloaded": "overloaded_error",
}
_DELTAS = {
    "thinking": ("thinking_delta", "thinking", "thinking"),
    "call": ("input_json_delta", "partial_json", "arguments"),
}


def _block(block: Block, *, empty: bool) -> dict[str, Any]:
    text = "" if empty else block.text
    if block.kind == "call":
        arguments = json_object(text) or {}
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
    if block.kind == "thinking":
        return {"type": "thinking", "thinking": text, "signature": "" if empty else block.signature}
    return {"type": "text", "text": text}


def _ending(answer: Answer) -> dict[str, Any]:
    reason = word_for("messages", answer.stop, answer.stop_word)
    return {"stop_reason": reason, "stop_sequence": answer.stop_sequence}


def body(answer: Answer, request: Request) -> dict[str, Any]:
    usage = answer.usage
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [_block(block, empty=False) for block in answer.blocks],
        **_ending(answer),
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "output_tokens": usage.output,
        },
    }


def event(name: str, *, part: str = "", **data: Any) -> Frame:
    return Frame({"type": name, **data}, name, part not in ("", "name"), part=part)


def _block_frames(index: int, block: Block) -> Iterator[Frame]:
    is_call, start = block.kind == "call", _block(block, empty=True)
    yield event("content_block_start", part="name" * is_call, index=index, content_block=start)
    kind, key, part = _DELTAS.get(block.kind, ("text_delta", "text", "text"))
    # Without arguments, Anthropic sends one empty fragment and no braces.
    for piece in [""] if is_call and block.deltas == ["{}"] else block.deltas:
        yield event("content_block_delta", part=part, index=index, delta={"type": kind, key: piece})
    if block.kind == "thinking":
        signature = {"type": "signature_delta", "signature": block.signature}
        yield event("content_block_delta", index=index, delta=signature)
    yield event("content_block_stop", index=index)


def frames(answer: Answer, request: Request) -> list[Frame]:
    message = body(answer, request)
    message |= {"content": [], "stop_reason": None, "stop_sequence": None}
    message["usage"]["output_tokens"] = min(1, answer.usage.output)
    return [
        event("message_start", message=message),
        *(frame for pair in enumerate(answer.blocks) for frame in _block_frames(*pair)),
        event("message_delta", delta=_ending(answer), usage={"output_tokens": answer.usage.output}),
        event("message_stop"),
    ]


def error(problem: ApiError) -> Wire:
    kind = _ERROR_TYPES.get(problem.kind, "invalid_request_error")
    status = 529 if problem.kind == "overloaded" else STATUS[problem.kind]
    details = {"type": kind, "message": problem.message}
    return error_wire(problem, status, {"type": "error", "error": details})


def model(name: str, window: int) -> dict[str, Any]:
    return {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": "2026-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": window,
    }


def model_list(models: list[dict[str, Any]]) -> dict[str, Any]:
    ids = [entry["id"] for entry in models] or [None]
    return {"data": models, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    blocks: list[Block] = []
    for payload in payloads:
        for part in payload.get("content") or filter(None, [payload.get("content_block")]):
            if part["type"] == "tool_use":
                arguments = json_text(part["input"]) if part.get("input") else ""
                blocks.append(Block("call", arguments, name=part["name"]))
            else:
                kind: Any = part["type"] if part["type"] in ("text", "thinking") else "opaque"
                blocks.append(Block(kind, part.get(kind, "")))
        if payload.get("type") == "content_block_delta":
            keys = ("text", "thinking", "partial_json")
            blocks[-1].text += "".join(payload["delta"].get(key, "") for key in keys)
    return [block for block in blocks if block.kind != "opaque"]


MESSAGES = Dialect(
    "messages",
    parse,
    body,
    frames,
    error,
    lambda problem, sent: Frame(error(problem).body, "error"),
    lambda request_id: {
        "request-id": f"req_{request_id}",
        "anthropic-ratelimit-requests-remaining": "9999",
    },
    model,
    model_list,
    lambda tokens: {"input_tokens": tokens},
    absorb,
    lambda payload: payload.get("delta", payload).get("stop_reason"),
)
