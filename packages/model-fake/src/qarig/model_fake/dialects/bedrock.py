"""Renders Bedrock: Converse, and Anthropic Messages inside InvokeModel."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import orjson

from qarig.model_fake.datamodel import Answer, ApiError, Block, ErrorKind, Frame, Request, Wire
from qarig.model_fake.dialects import eventstream
from qarig.model_fake.dialects.bedrock_input import parse
from qarig.model_fake.dialects.dialect import Dialect, error_wire, json_object, json_text
from qarig.model_fake.dialects.messages import MESSAGES
from qarig.model_fake.stop_reasons import word_for

_ERRORS: dict[ErrorKind, tuple[int, str]] = {
    "auth": (403, "UnrecognizedClientException"),
    "permission": (403, "AccessDeniedException"),
    "not_found": (404, "ResourceNotFoundException"),
    "too_large": (413, "ValidationException"),
    "rate_limit": (429, "ThrottlingException"),
    "server": (500, "InternalServerException"),
    "overloaded": (503, "ServiceUnavailableException"),
}
_IN_A_STREAM: dict[ErrorKind, str] = {
    "rate_limit": "throttlingException",
    "server": "internalServerException",
    "overloaded": "serviceUnavailableException",
}


def _block(block: Block) -> dict[str, Any]:
    if block.kind == "call":
        arguments = json_object(block.text) or {}
        return {"toolUse": {"toolUseId": block.id, "name": block.name, "input": arguments}}
    if block.kind == "thinking":
        thought = {"text": block.text, "signature": block.signature}
        return {"reasoningContent": {"reasoningText": thought}}
    return {"text": block.text}


def _metadata(answer: Answer) -> dict[str, Any]:
    usage = answer.usage
    counts = {
        "inputTokens": usage.input - usage.cache_read - usage.cache_write,
        "outputTokens": usage.output,
        "totalTokens": usage.input + usage.output,
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.cache_write,
    }
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def _ending(answer: Answer) -> dict[str, Any]:
    return {"stopReason": word_for("bedrock", answer.stop, answer.stop_word)}


def body(answer: Answer, request: Request) -> dict[str, Any]:
    message = {"role": "assistant", "content": [_block(block) for block in answer.blocks]}
    return {"output": {"message": message}, **_ending(answer), **_metadata(answer)}


def _block_frames(index: int, block: Block) -> Iterator[Frame]:
    def delta(data: dict[str, Any], part: str = "") -> Frame:
        event = {"contentBlockIndex": index, "delta": data}
        return Frame(event, "contentBlockDelta", bool(part), part=part)

    if block.kind == "call":
        start = {"toolUse": {"toolUseId": block.id, "name": block.name}}
        yield Frame({"contentBlockIndex": index, "start": start}, "contentBlockStart", part="name")
        pieces = [""] if block.deltas == ["{}"] else block.deltas
        yield from (delta({"toolUse": {"input": piece}}, "arguments") for piece in pieces)
    elif block.kind == "thinking":
        yield from (delta({"reasoningContent": {"text": p}}, "thinking") for p in block.deltas)
        yield delta({"reasoningContent": {"signature": block.signature}})
    else:
        yield from (delta({"text": piece}, "text") for piece in block.deltas)
    yield Frame({"contentBlockIndex": index}, "contentBlockStop")


def frames(answer: Answer, request: Request) -> list[Frame]:
    return [
        Frame({"role": "assistant"}, "messageStart"),
        *(frame for pair in enumerate(answer.blocks) for frame in _block_frames(*pair)),
        Frame(_ending(answer), "messageStop"),
        Frame(_metadata(answer), "metadata"),
    ]


def error(problem: ApiError) -> Wire:
    status, name = _ERRORS.get(problem.kind, (400, "ValidationException"))
    wire = error_wire(problem, status, {"message": problem.message})
    wire.headers["x-amzn-errortype"] = name
    return wire


def stream_error(problem: ApiError, sent: list[Frame]) -> Frame:
    name = _IN_A_STREAM.get(problem.kind, "validationException")
    return Frame({"message": problem.message}, name)


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    blocks: dict[int, Block] = {}
    for payload in payloads:
        whole = payload.get("output", {}).get("message", {}).get("content", [])
        pieces = [payload[key] for key in ("start", "delta") if key in payload]
        for index, part in enumerate(whole or pieces, payload.get("contentBlockIndex", 0)):
            if call := part.get("toolUse"):
                block = blocks.setdefault(index, Block("call", name=call.get("name", "")))
                block.text += json_text(call["input"]) if whole else call.get("input", "")
            elif thought := part.get("reasoningContent"):
                block = blocks.setdefault(index, Block("thinking"))
                block.text += thought.get("reasoningText", thought).get("text", "")
            else:
                blocks.setdefault(index, Block("text")).text += part.get("text", "")
    return blocks.values()


def _payloads(body: bytes) -> list[Any]:
    found = []
    for name, payload in eventstream.decode(body):
        data = orjson.loads(payload)
        if name == "chunk":
            data = orjson.loads(base64.b64decode(data["bytes"]))
        found.append({"error": data} if name.endswith("Exception") else data)
    return found


def _wrapped_event(frame: Frame) -> bytes:
    """InvokeModel carries each of the vendor's own events in base64."""
    if frame.event.endswith("Exception"):
        return eventstream.encode(frame.event, frame.payload())
    chunk = {"bytes": base64.b64encode(frame.payload()).decode()}
    return eventstream.encode("chunk", orjson.dumps(chunk))


INVOKE: Dialect = replace(
    MESSAGES,
    error=error,
    stream_error=stream_error,
    headers=lambda request_id: {"x-amzn-requestid": request_id},
    stream_type=eventstream.CONTENT_TYPE,
    encode=_wrapped_event,
    decode=_payloads,
)
CONVERSE: Dialect = replace(
    INVOKE,
    name="bedrock",
    parse=parse,
    body=body,
    frames=frames,
    absorb=absorb,
    ending=lambda payload: payload.get("stopReason"),
    encode=lambda frame: eventstream.encode(frame.event, frame.payload()),
)
