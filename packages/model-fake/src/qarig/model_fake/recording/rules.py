"""Turns one real exchange into a rule."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from qarig.core import REDACTED, Sanitizer
from qarig.model_fake.datamodel import SIDE_DIALECTS, Block, Request
from qarig.model_fake.dialects.dialect import Dialect, json_object
from qarig.model_fake.stop_reasons import word_for

Json = dict[str, Any]
_HIDDEN = re.compile(rf"{re.escape(REDACTED)}|\[PATH\]")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_OVERFLOW = re.compile(r"(?i)context.length|prompt is too long|input token count|input is too long")


def _pattern(text: str, sanitizer: Sanitizer) -> str:
    """Exactly this text. What was redacted matches anything."""
    pieces = (_SPECIAL.sub(r"\\\g<0>", p) for p in _HIDDEN.split(sanitizer.redact(text)))
    return rf"(?s)\A{'.*?'.join(pieces)}\Z"


def conditions(request: Request, sanitizer: Sanitizer) -> Json:
    """They hold in any dialect."""
    when: Json = {"regex": _pattern(request.text, sanitizer)}
    if request.dialect in SIDE_DIALECTS:
        return when | {"dialect": request.dialect}
    when |= {"turn": request.turn, "tool_result": bool(request.results)}
    if request.results:
        when["result_regex"] = _pattern(request.result_text, sanitizer)
    said = [
        b.text for m in request.messages if m.role == "user" for b in m.blocks if b.kind == "text"
    ]
    earlier = said[: len(said) - sum(block.kind == "text" for block in request.fresh)]
    if earlier:
        # "Yes" at turn 2 means something else in each conversation.
        when["contains"] = max(_HIDDEN.split(sanitizer.redact(earlier[-1])), key=len)
    return when


def error_reply(status: int, retry_after: str, body: bytes) -> Json:
    data = json_object(text := body.decode("utf-8", "replace")) or {}
    details = data["error"] if isinstance(data.get("error"), dict) else data
    reply: Json = {"error": "context_overflow" if _OVERFLOW.search(text) else status}
    reply |= {"message": details["message"]} if isinstance(details.get("message"), str) else {}
    return reply | ({"retry_after": int(retry_after)} if retry_after.isdecimal() else {})


def payloads_of(dialect: Dialect, body: bytes) -> list[Any]:
    """The events of a stream, or a body as the only one."""
    if body.lstrip()[:1] not in (b"{", b"["):
        return dialect.decode(body)
    data = orjson.loads(body)
    return data if isinstance(data, list) else [data]


def joined(pieces: Iterable[Block]) -> list[Block]:
    """Neighbouring pieces of text or of thinking become one block."""
    blocks: list[Block] = []
    for piece in pieces:
        if piece.kind != "call" and blocks and blocks[-1].kind == piece.kind:
            blocks[-1].text += piece.text
        elif piece.text or piece.kind == "call":
            blocks.append(piece)
    return blocks


def _call(block: Block, *, whole: bool) -> Json:
    arguments = None if block.freeform else json_object(block.text or "{}" * whole)
    call = {"name": block.name, "arguments": block.text if arguments is None else arguments}
    return call | ({"namespace": block.namespace} if block.namespace else {})


def reply_of(dialect: Dialect, payloads: Sequence[Any], blocks: list[Block], *, cut: bool) -> Json:
    word = next(filter(None, map(dialect.ending, reversed(payloads))), None)
    kinds = [block.kind for block in blocks]
    parts: list[Any] = [
        _call(b, whole=bool(word)) if b.kind == "call" else {b.kind: b.text} for b in blocks
    ]
    reply: Json = {"blocks": parts} if parts else {"text": ""}
    if kinds == ["text"] or "refusal" in kinds:
        reply = parts[kinds.index("refusal") if "refusal" in kinds else 0]
    failed = payloads and (
        payloads[-1].get("error") or payloads[-1].get("type") == "response.failed"
    )
    if cut or failed or not word:
        fault = "cut" if cut else "stream_error" if failed else "truncate"
        return reply | {"fault": fault, "after": "content"}
    usual = word_for(dialect.name, "tool_use" if "call" in kinds else "end")
    return reply if word == usual else reply | {"stop": word}
