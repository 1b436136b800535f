"""Renders OpenAI Responses."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qarig.model_fake.datamodel import Answer, ApiError, Block, Frame, Request
from qarig.model_fake.dialects import openai
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.responses_input import parse
from qarig.model_fake.stop_reasons import word_for

Event = tuple[str, dict[str, Any]]
_CALL_FORMS = {
    False: ("fc", "function_call", "arguments"),
    True: ("ctc", "custom_tool_call", "input"),
}


def _incomplete(answer: Answer) -> str | None:
    """Why the response is, if it is."""
    word = word_for("responses", answer.stop, answer.stop_word)
    return None if word == "completed" else word


def _part(block: Block, text: str) -> dict[str, Any]:
    if block.kind == "thinking":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _item(answer: Answer, index: int, request: Request, *, done: bool) -> dict[str, Any]:
    block, suffix = answer.blocks[index], f"{answer.id}_{index}"
    cut = _incomplete(answer) and index == len(answer.blocks) - 1
    status = ("incomplete" if cut else "completed") if done else "in_progress"
    if block.kind == "opaque":
        return dict(block.raw)
    if block.kind == "call":
        prefix, kind, key = _CALL_FORMS[block.freeform]
        call = {"id": f"{prefix}_{suffix}", "type": kind, "status": status, "call_id": block.id}
        call |= {"name": block.name, key: block.text if done else ""}
        return call | ({"namespace": block.namespace} if block.namespace else {})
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
    sent, given = request.body, request.body.get("conversation")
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
        **({"conversation": {"id": given} if type(given) is str else given} if given else {}),
    }


def body(answer: Answer, request: Request) -> dict[str, Any]:
    usage, cut = answer.usage, _incomplete(answer)
    return {
        **_response(answer, request),
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": cut} if cut else None,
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
        _, kind, key = _CALL_FORMS[block.freeform]
        yield from ((f"{kind}_{key}.delta", {"delta": piece}) for piece in block.deltas)
        yield f"{kind}_{key}.done", {key: block.text}
    if block.kind in ("call", "opaque"):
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


def _carried(name: str, data: dict[str, Any]) -> str:
    if name == "output_item.added" and "call_id" in data["item"]:
        return "name"
    if not name.endswith(".delta"):
        return ""
    return "arguments" if "call" in name else "thinking" if "reasoning" in name else "text"


def frames(answer: Answer, request: Request) -> list[Frame]:
    return [
        Frame(
            {"type": f"response.{name}", "sequence_number": number, **data},
            f"response.{name}",
            name.endswith(".delta"),
            part=_carried(name, data),
        )
        for number, (name, data) in enumerate(_events(answer, request))
    ]


def stream_error(error: ApiError, sent: list[Frame]) -> Frame:
    details = openai.error(error).body["error"]
    data = {"type": "error", "sequence_number": len(sent), "message": error.message, "param": None}
    # The published type has the fields at the top, but the SDKs raise only on `error`.
    return Frame({**data, "code": details["code"] or details["type"], "error": details}, "error")


def _item_blocks(item: dict[str, Any]) -> Iterator[Block]:
    if item["type"] in ("function_call", "custom_tool_call"):
        custom, space = "input" in item, item.get("namespace") or ""
        text = item["input" if custom else "arguments"]
        yield Block("call", text, item["call_id"], item["name"], namespace=space, freeform=custom)
    for part in [*(item.get("summary") or []), *(item.get("content") or [])]:
        if part["type"] == "refusal":
            yield Block("refusal", part["refusal"])
        else:
            yield Block("thinking" if item["type"] == "reasoning" else "text", part["text"])


def ending(payload: Any) -> str | None:
    response = payload.get("response", payload)
    reason = (response.get("incomplete_details") or {}).get("reason")
    return reason or ("completed" if response.get("status") == "completed" else None)


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    if payloads and (output := payloads[-1].get("response", payloads[-1]).get("output")):
        return [block for item in output for block in _item_blocks(item)]
    # The stream broke off, or its last event leaves the output out.
    blocks: list[Block] = []
    for event in payloads:
        name = event.get("type", "").removeprefix("response.")
        if (part := _carried(name, event)) == "name":
            blocks += _item_blocks(event["item"])
        elif part == "arguments" and blocks and blocks[-1].kind == "call":
            blocks[-1].text += event["delta"]
        elif part in ("text", "thinking"):
            blocks.append(Block("text" if part == "text" else "thinking", event["delta"]))
    return blocks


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
    ending,
)
