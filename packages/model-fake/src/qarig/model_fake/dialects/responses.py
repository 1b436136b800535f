"""Renders OpenAI Responses."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qarig.model_fake.datamodel import Answer, ApiError, Block, Frame, Request
from qarig.model_fake.dialects import openai
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.responses_input import parse

Event = tuple[str, dict[str, Any]]


def _part(block: Block, text: str) -> dict[str, Any]:
    if block.kind == "thinking":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _item(answer: Answer, index: int, request: Request, *, done: bool) -> dict[str, Any]:
    block, suffix = answer.blocks[index], f"{answer.id}_{index}"
    cut = answer.stop == "max_tokens" and index == len(answer.blocks) - 1
    status = ("incomplete" if cut else "completed") if done else "in_progress"
    if block.kind == "call":
        return {
            "id": f"fc_{suffix}",
            "type": "function_call",
            "status": status,
            "call_id": block.id,
            "name": block.name,
            "arguments": block.text if done else "",
        }
    parts = [_part(block, block.text)] if done else []
    if block.kind != "thinking":
        message = {"type": "message", "role": "assistant", "status": status, "content": parts}
        return {"id": f"msg_{suffix}", **message}
    item = {"id": f"rs_{suffix}", "type": "reasoning", "summary": parts if block.text else []}
    asked = "reasoning.encrypted_content" in (request.body.get("include") or [])
    if done and (asked or request.body.get("store") is False):
        item["encrypted_content"] = block.signature
    return item


def _response(answer: Answer, request: Request) -> dict[str, Any]:
    sent = request.body
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "model": request.model,
        "output": [],
        "error": None,
        "incomplete_details": None,
        "instructions": sent.get("instructions"),
        "max_output_tokens": request.max_tokens,
        "previous_response_id": sent.get("previous_response_id"),
        "metadata": sent.get("metadata") or {},
        "parallel_tool_calls": request.parallel_calls,
        "temperature": sent.get("temperature", 1.0),
        "top_p": sent.get("top_p", 1.0),
        "text": sent.get("text") or {"format": {"type": "text"}},
        "tool_choice": sent.get("tool_choice") or "auto",
        "tools": sent.get("tools") or [],
        "usage": None,
    }


def body(answer: Answer, request: Request) -> dict[str, Any]:
    usage, cut = answer.usage, answer.stop == "max_tokens"
    return {
        **_response(answer, request),
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [_item(answer, i, request, done=True) for i in range(len(answer.blocks))],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        },
    }


def _content_events(block: Block) -> Iterator[Event]:
    if block.kind == "call":
        yield from (("function_call_arguments.delta", {"delta": piece}) for piece in block.deltas)
        yield "function_call_arguments.done", {"arguments": block.text}
        return
    where: dict[str, Any]
    if block.kind == "thinking":
        if not block.text:
            return
        part, text, where = "reasoning_summary_part", "reasoning_summary_text", {"summary_index": 0}
    else:
        part, where = "content_part", {"content_index": 0}
        text = "refusal" if block.kind == "refusal" else "output_text"
    extra: dict[str, Any] = {"logprobs": []} if text == "output_text" else {}
    yield f"{part}.added", {**where, "part": _part(block, "")}
    yield from ((f"{text}.delta", {**where, "delta": piece, **extra}) for piece in block.deltas)
    yield f"{text}.done", {**where, "refusal" if text == "refusal" else "text": block.text, **extra}
    yield f"{part}.done", {**where, "part": _part(block, block.text)}


def _events(answer: Answer, request: Request) -> Iterator[Event]:
    opening = _response(answer, request)
    yield "created", {"response": opening}
    yield "in_progress", {"response": {**opening}}
    for index, block in enumerate(answer.blocks):
        item = _item(answer, index, request, done=False)
        yield "output_item.added", {"output_index": index, "item": item}
        for name, data in _content_events(block):
            yield name, {"item_id": item["id"], "output_index": index, **data}
        done = _item(answer, index, request, done=True)
        yield "output_item.done", {"output_index": index, "item": done}
    final = {**body(answer, request), "created_at": opening["created_at"]}
    yield final["status"], {"response": final}


def frames(answer: Answer, request: Request) -> list[Frame]:
    return [
        Frame(
            {"type": f"response.{name}", "sequence_number": number, **data},
            f"response.{name}",
            name.endswith(".delta"),
        )
        for number, (name, data) in enumerate(_events(answer, request))
    ]


def stream_error(error: ApiError, sent: list[Frame]) -> Frame:
    details = openai.error(error).body["error"]
    data = {"type": "error", "sequence_number": len(sent), "message": error.message, "param": None}
    # The published type has the fields at the top, but the SDKs raise only on `error`.
    return Frame({**data, "code": details["code"] or details["type"], "error": details}, "error")


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    for item in payloads[-1].get("response", payloads[-1]).get("output") or []:
        if item["type"] == "function_call":
            yield Block("call", item["arguments"], name=item["name"])
        for part in [*(item.get("summary") or []), *(item.get("content") or [])]:
            if part["type"] == "refusal":
                yield Block("refusal", part["refusal"])
            else:
                yield Block("thinking" if item["type"] == "reasoning" else "text", part["text"])


RESPONSES = Dialect(
    "responses",
    parse,
    body,
    frames,
    openai.error,
    stream_error,
    openai.headers,
    openai.model,
    openai.model_list,
    openai.token_count,
    absorb,
)
