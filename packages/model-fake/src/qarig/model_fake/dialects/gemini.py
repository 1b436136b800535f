"""Renders Gemini's generateContent."""

from collections.abc import Iterable, Sequence
from typing import Any

from qarig.model_fake.datamodel import Answer, ApiError, Block, ErrorKind, Frame, Request, Wire
from qarig.model_fake.dialects.dialect import STATUS, Dialect, error_wire, json_object, json_text
from qarig.model_fake.dialects.gemini_input import parse
from qarig.model_fake.stop_reasons import PROMPT_BLOCKED, word_for

_STATUS_NAMES: dict[ErrorKind, str] = {
    "auth": "UNAUTHENTICATED",
    "permission": "PERMISSION_DENIED",
    "not_found": "NOT_FOUND",
    "rate_limit": "RESOURCE_EXHAUSTED",
    "server": "INTERNAL",
    "overloaded": "UNAVAILABLE",
}


def _parts(answer: Answer, *, in_pieces: bool) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for block in answer.blocks:
        if block.kind != "call":
            thought = {"thought": True} if block.kind == "thinking" else {}
            pieces = block.deltas if in_pieces else filter(None, [block.text])
            parts += [{"text": piece, **thought} for piece in pieces]
        # A call comes whole or not at all.
        elif (arguments := json_object(block.text)) is not None:
            parts.append({"functionCall": {"id": block.id, "name": block.name, "args": arguments}})
    if parts and (signature := next((b.signature for b in answer.blocks if b.signature), "")):
        signed = next((part for part in parts if "functionCall" in part), parts[-1])
        signed["thoughtSignature"] = signature
    return parts


def _chunk(answer: Answer, request: Request, parts: list[Any], *, last: bool) -> dict[str, Any]:
    usage = answer.usage
    candidate = {"content": {"role": "model", "parts": parts or [{"text": ""}]}, "index": 0}
    counts = {"promptTokenCount": usage.input, "totalTokenCount": usage.input}
    if last:
        candidate["finishReason"] = word_for("gemini", answer.stop, answer.stop_word)
        optional = {
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "cachedContentTokenCount": usage.cache_read,
        }
        # Protobuf leaves zeros out.
        counts |= {name: count for name, count in optional.items() if count}
        counts["totalTokenCount"] += usage.output
    blocked = answer.stop_word == PROMPT_BLOCKED
    return {
        **(
            {"promptFeedback": {"blockReason": "SAFETY"}}
            if blocked
            else {"candidates": [candidate]}
        ),
        "usageMetadata": counts,
        "modelVersion": request.model,
        "responseId": answer.id,
    }


def body(answer: Answer, request: Request) -> dict[str, Any]:
    return _chunk(answer, request, _parts(answer, in_pieces=False), last=True)


def _carried(part: dict[str, Any]) -> str:
    return "arguments" if "functionCall" in part else "thinking" if "thought" in part else "text"


def frames(answer: Answer, request: Request) -> list[Frame]:
    parts = [] if answer.stop_word == PROMPT_BLOCKED else _parts(answer, in_pieces=True)
    return [
        *(
            Frame(_chunk(answer, request, [p], last=False), "", True, part=_carried(p))
            for p in parts
        ),
        Frame(_chunk(answer, request, [], last=True)),
    ]


def error(problem: ApiError) -> Wire:
    status = problem.status or STATUS[problem.kind]
    name = _STATUS_NAMES.get(problem.kind, "INVALID_ARGUMENT")
    details: dict[str, Any] = {"code": status, "message": problem.message, "status": name}
    if problem.retry_after is not None:
        kind = "type.googleapis.com/google.rpc.RetryInfo"
        details["details"] = [{"@type": kind, "retryDelay": f"{problem.retry_after:g}s"}]
    return error_wire(problem, status, {"error": details})


def model(name: str, window: int) -> dict[str, Any]:
    return {
        "name": f"models/{name}",
        "version": "001",
        "displayName": name,
        "inputTokenLimit": window,
        "outputTokenLimit": window,
        "supportedGenerationMethods": ["generateContent", "countTokens"],
    }


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    for candidate in (c for payload in payloads for c in payload.get("candidates", [])[:1]):
        for part in candidate.get("content", {}).get("parts", []):
            if call := part.get("functionCall"):
                yield Block("call", json_text(call.get("args", {})), name=call["name"])
            else:
                yield Block("thinking" if part.get("thought") else "text", part.get("text", ""))


def ending(payload: Any) -> str | None:
    if payload.get("promptFeedback", {}).get("blockReason"):
        return PROMPT_BLOCKED
    return next(
        (candidate.get("finishReason") for candidate in payload.get("candidates", [])), None
    )


GEMINI = Dialect(
    "gemini",
    parse,
    body,
    frames,
    error,
    lambda problem, sent: Frame(error(problem).body),
    lambda request_id: {"server-timing": "gfet4t7; dur=1"},
    model,
    lambda models: {"models": models},
    lambda tokens: {"totalTokens": tokens},
    absorb,
    ending,
)
