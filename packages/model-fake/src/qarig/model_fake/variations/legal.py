"""L01 to L19: responses that look odd, but that every client must accept."""

import itertools
import re

from qarig.model_fake.datamodel import Answer, ApiError, Block, Frame, Request, Wire
from qarig.model_fake.dialects.chat import CHAT
from qarig.model_fake.dialects.gemini import GEMINI
from qarig.model_fake.dialects.messages import MESSAGES, event
from qarig.model_fake.dialects.responses import RESPONSES
from qarig.model_fake.generation.signatures import sign
from qarig.model_fake.positions import position_after
from qarig.model_fake.variations.base import Variation, on_the_wire
from qarig.model_fake.variations.parts import (
    call_frames,
    call_of,
    choices,
    drop,
    events,
    gemini_parts,
    payloads,
    streamed_calls,
)

FORMS: list[Variation] = []
_any, _chat = on_the_wire(FORMS, None), on_the_wire(FORMS, "chat")
_DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, GEMINI)}


def _comments(chunks: list[bytes]) -> list[bytes]:
    return [(b": keep-alive\n" if i % 2 else b": keep-alive\n\n") + c for i, c in enumerate(chunks)]


def _odd_lines(chunks: list[bytes]) -> list[bytes]:
    """The BOM comes before `retry:`, where a client that does not strip it loses nothing."""
    odd = []
    for number, chunk in enumerate(chunks):
        chunk = chunk.replace(b"data: {", b"data:{\ndata:", 1)
        start = b"id: %d\n" % number if number else b"\xef\xbb\xbfretry: 1000\n"
        odd.append((start + chunk).replace(b"\n", b"\r" if number % 3 == 1 else b"\r\n"))
    return odd


@_chat
def _l04(wire: Wire, request: Request) -> None:
    """`usage: null` on every chunk, before a last usage chunk with no choices when asked for"""
    for chunk in events(wire):
        if "choices" in chunk:
            chunk.setdefault("usage", None)


@_chat
def _l05(wire: Wire, request: Request) -> None:
    """Azure's first chunk, with empty `id`, `model`, `object` and `choices`"""
    if wire.frames:
        empty = {"id": "", "model": "", "object": "", "created": 0, "choices": []}
        wire.frames.insert(0, Frame({**empty, "prompt_filter_results": [{"prompt_index": 0}]}))


@_chat
def _l06(wire: Wire, request: Request) -> None:
    """first content `null`, an empty finishing delta, and `tool_calls: []`"""
    for choice in choices(wire):
        holder = choice["delta" if "delta" in choice else "message"]
        if "delta" in choice and "role" in holder:
            holder["content"] = None
        if holder:
            holder.setdefault("tool_calls", [])


@_chat
def _l07(wire: Wire, request: Request) -> None:
    """a named `tool_choice` finishes with `stop`"""
    for choice in choices(wire) if request.tool_choice == "named" else ():
        if choice["finish_reason"] == "tool_calls":
            choice["finish_reason"] = "stop"


@_chat
def _l08(wire: Wire, request: Request) -> None:
    """id, type and name are explicit nulls after a call's first delta"""
    for call in streamed_calls(wire):
        call.update(id=call.get("id"), type=call.get("type"))
        call["function"].setdefault("name", None)


def _text_before_calls(answer: Answer, request: Request) -> None:
    if answer.stop == "tool_use" and not answer.joined("text"):
        first = answer.blocks.index(answer.calls[0])
        answer.blocks.insert(first, Block("text", "Checking.", deltas=["Checking."]))


def _regroup_calls(wire: Wire, request: Request) -> None:
    groups = list(call_frames(wire).values())
    if len(groups) == 1:
        whole = "".join(call_of(frame)["function"]["arguments"] for frame in groups[0])
        call_of(groups[0][0])["function"]["arguments"] = whole
        drop(wire, groups[0][1:])
    elif groups and wire.frames:
        mixed = (frame for row in itertools.zip_longest(*groups) for frame in row if frame)
        calls = {id(frame) for group in groups for frame in group}
        wire.frames = [next(mixed) if id(frame) in calls else frame for frame in wire.frames]


def _cut_arguments(answer: Answer, request: Request) -> None:
    if answer.stop == "tool_use" and request.max_tokens:
        call = answer.calls[-1]
        call.deltas = call.deltas[: len(call.deltas) // 2]
        call.text = "".join(call.deltas)
        answer.stop, answer.usage.output = "max_tokens", request.max_tokens


def _bare_call_ids(answer: Answer, request: Request) -> None:
    for call in answer.calls:
        call.id = call.id.rpartition("_")[2]


def _extra_fields(wire: Wire, request: Request) -> None:
    for data in payloads(wire):
        data["x_vendor_trace"] = {"region": "test"}
        if request.dialect == "chat" and "id" in data:
            data["id"] = data["id"].removeprefix("chatcmpl-")


@_any
def _l12(wire: Wire, request: Request) -> None:
    """every stream fails after its first delta, with a correct in-band error"""
    if wire.frames:
        sent = wire.frames[: position_after(wire.frames, 1)]
        error = ApiError("Overloaded", kind="overloaded")
        wire.frames = [*sent, _DIALECTS[request.dialect].stream_error(error, sent)]


def _bare_signature(answer: Answer, request: Request) -> None:
    for block in (block for block in answer.blocks if block.kind == "thinking"):
        block.text, block.deltas, block.signature = "", [], sign("")


def _pings(wire: Wire, request: Request) -> None:
    for index, frame in reversed(list(enumerate(wire.frames or ()))):
        assert wire.frames
        if frame.event == "content_block_start":
            added = [event("ping")]
            if frame.data["content_block"]["type"] == "tool_use":
                delta = {"type": "input_json_delta", "partial_json": ""}
                added.append(event("content_block_delta", index=frame.data["index"], delta=delta))
            wire.frames[index + 1 : index + 1] = added


@on_the_wire(FORMS, "messages")
def _l14(wire: Wire, request: Request) -> None:
    """cumulative usage in both `message_start` and `message_delta`"""
    for data in events(wire, "message_delta"):
        data["usage"] = events(wire, "message_start")[0]["message"]["usage"] | data["usage"]


@on_the_wire(FORMS, "responses")
def _l15(wire: Wire, request: Request) -> None:
    """a failed stream ends with `response.failed`, a cut one with `response.incomplete`"""
    if wire.frames and (last := wire.frames[-1]).event == "error":
        error = {"code": "server_error", "message": last.data["message"]}
        response = {**wire.frames[0].data["response"], "status": "failed", "error": error}
        data = {"type": "response.failed", "sequence_number": last.data["sequence_number"]}
        wire.frames[-1] = Frame({**data, "response": response}, "response.failed")


@on_the_wire(FORMS, "gemini")
def _l16(wire: Wire, request: Request) -> None:
    """calls without ids, cumulative usage, and `STOP` on the last chunk of content"""
    for part in gemini_parts(wire):
        part.get("functionCall", {}).pop("id", None)
    *chunks, last = events(wire) or [{}]
    if chunks and wire.frames and "candidates" in last:
        last["candidates"][0]["content"] = chunks.pop()["candidates"][0]["content"]
        del wire.frames[-2]
        for number, chunk in enumerate(chunks, 1):
            count = min(number, last["usageMetadata"].get("candidatesTokenCount", 0))
            chunk["usageMetadata"]["candidatesTokenCount"] = count
            chunk["usageMetadata"]["totalTokenCount"] += count


def _all_reasoning(answer: Answer, request: Request) -> None:
    if answer.stop == "max_tokens":
        answer.blocks = [Block("thinking", signature=sign(""))]
        answer.usage.reasoning = answer.usage.output


def _whitespace_apart(answer: Answer, request: Request) -> None:
    for block in (block for block in answer.blocks if block.kind == "text"):
        block.deltas = [part for delta in block.deltas for part in re.findall(r"\s+|\S+", delta)]


FORMS += [
    Variation("L01", "SSE comment lines", chunks=_comments),
    Variation("L02", "CR and CRLF, multi-line data, `id:`, `retry:` and a BOM", chunks=_odd_lines),
    Variation("L03", "network splits anywhere, even inside a character", split=True),
    Variation(
        "L09",
        "text before calls, a whole call in one delta, interleaved parallel calls",
        "chat",
        answer=_text_before_calls,
        wire=_regroup_calls,
    ),
    Variation(
        "L10", "under a token limit, partial arguments and `length`", "chat", answer=_cut_arguments
    ),
    Variation(
        "L11", "unknown fields, and ids without a prefix", answer=_bare_call_ids, wire=_extra_fields
    ),
    Variation(
        "L13",
        "`ping`, empty `partial_json`, and thinking with only a signature",
        "messages",
        answer=_bare_signature,
        wire=_pings,
    ),
    Variation("L17", "at the token limit, no text: reasoning used it all", answer=_all_reasoning),
    Variation("L18", "spaces and line breaks in deltas of their own", answer=_whitespace_apart),
    Variation("L19", "gzip for replies, streams and errors, if the client accepts it", gzip=True),
]
