"""Compares what a generated request held with what a gateway sent upstream for it."""

import json
import math
from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from qarig.model_conformance.grammar.expected import Expected, Marker, Setting
from qarig.model_conformance.grammar.schemas import schema_change
from qarig.model_conformance.protocol.parser import json_object
from qarig.model_conformance.protocol.request import Json

if TYPE_CHECKING:
    from qarig.model_fake import Exchange, Request

_MEANINGS = {
    "max_tokens": "the token limit",
    "stop": "the list of stop sequences",
    "tool_choice": "the tool choice",
    "tool_names": "the name in the tool choice",
    "parallel_calls": "the switch for parallel calls",
    "output_schema": "JSON mode",
    "thinking": "the switch for thinking",
}


class Loss(NamedTuple):
    text: str
    content: bool = True
    """The model misses a part of its prompt, and not only a setting."""


class _Piece(NamedTuple):
    place: str
    kind: str
    text: str
    call: str
    """In a result: the input of the call that it answers."""


def _pieces(request: "Request") -> list[_Piece]:
    pieces, waiting = [], []
    for message in request.messages:
        for block in message.blocks:
            call, text = "", block.text
            if block.kind == "call":
                waiting.append(block)
            elif block.kind == "result":
                same = (
                    c for c in waiting if (c.id == block.id if block.id else c.name == block.name)
                )
                if answered := next(same, None):
                    waiting.remove(answered)
                    call = answered.text
            place = block.kind if block.kind in ("call", "result", "thinking") else message.role
            pieces.append(_Piece(place, block.kind, text, call))
    return pieces


def _holds(piece: _Piece, marker: Marker) -> int:
    if marker.kind == "image":
        return piece.kind == "image" and piece.text == marker.word
    return piece.text.count(marker.word)


def _places(marker: Marker, *, translated: bool) -> tuple[str, ...]:
    if marker.kind != "text":
        # Media in a result is read as the user's, which is where Chat must put it.
        return ("user", "result")
    if marker.place == "later system":
        return ("system", "user") if translated else ("system",)
    return (marker.place,)


def _problem(marker: Marker, found: list[_Piece], all_text: str, *, translated: bool) -> str | None:
    if not found:
        as_text = marker.kind != "text" and marker.sent in all_text
        return "arrives as base64 inside text" if as_text else "is dropped"
    if sum(_holds(piece, marker) for piece in found) > 1:
        return "arrives more than once"
    piece = found[0]
    if piece.place not in _places(marker, translated=translated):
        return f"arrives as {piece.place} text"
    if marker.answers and marker.answers not in piece.call and piece.call:
        return "answers another call"
    if marker.kind == "text" and marker.place != "call" and marker.sent not in piece.text:
        return "is changed"
    return None


def _must_precede(first: Marker, second: Marker, *, translated: bool) -> bool:
    """Some dialects keep system text, a turn's calls and a result's media apart."""
    places = {first.place, second.place}
    if "later system" in places and len(places) > 1:
        return not translated
    if first.turn != second.turn:
        return True
    return len(places) == 1 and first.place != "result"


def _conversation(markers: list[Marker], request: "Request", *, translated: bool) -> Iterator[Loss]:
    pieces, placed = _pieces(request), []
    for marker in markers:
        if marker.place in ("tool", "schema") or (marker.native and translated):
            continue
        found = [piece for piece in pieces if _holds(piece, marker)]
        if problem := _problem(marker, found, request.prompt, translated=translated):
            yield Loss(f"{marker} {problem}")
        else:
            placed.append((marker, (pieces.index(found[0]), found[0].text.find(marker.word))))
    placed.sort(key=lambda pair: (pair[0].turn, pair[0].offset))
    for (first, here), (second, there) in combinations(placed, 2):
        if here <= there or not _must_precede(first, second, translated=translated):
            continue
        if first.place == "call" and second.answers and second.turn == first.turn + 1:
            yield Loss("parallel calls arrive as separate steps", content=False)
        else:
            yield Loss(f"{second} arrives before {first}, which it followed")
            return


def _calls(expected: Expected, request: "Request") -> Iterator[Loss]:
    blocks = [block for message in request.messages for block in message.blocks]
    calls = [block for block in blocks if block.kind == "call"]
    if len(calls) != len(expected.calls):
        yield Loss(
            f"an earlier call is {'dropped' if len(calls) < len(expected.calls) else 'added'}"
        )
        return
    for name, given in expected.calls:
        # A namespace may become a prefix, and a custom tool's text an argument.
        inputs = [call.text for call in calls if name in call.name]
        if not inputs:
            yield Loss("an earlier call loses its tool's name")
        elif isinstance(given, dict) and given not in [json_object(t or "null") for t in inputs]:
            yield Loss("an earlier call's input is changed")


def _tools(expected: Expected, request: "Request") -> Iterator[Loss]:
    in_googles_form = [o.get("name") for o in _objects(request.body) if "parameters" in o]
    for tool in expected.tools:
        found = [arrived for arrived in request.tools if tool.name in arrived.name]
        if len(found) != 1:
            yield Loss("a tool arrives more than once" if found else "a tool is dropped or renamed")
            continue
        if tool.description not in found[0].description:
            yield Loss("a tool's description is dropped or cut")
        to_google = request.dialect == "gemini" and found[0].name in in_googles_form
        properties = tool.schema and tool.schema["properties"]
        if properties and (
            change := schema_change(tool.schema, found[0].schema, to_google=to_google)
        ):
            yield Loss(
                f"a tool's schema {change}", content="`properties`" in change or "$" in change
            )
    if schema := expected.output_schema:
        # Forcing a tool with that schema is the usual way to ask a model that has no format.
        carriers = [request.output_schema, *(tool.schema for tool in request.tools)]
        google = request.dialect == "gemini"
        if all(schema_change(schema, each, to_google=google) for each in carriers):
            yield Loss("the schema is dropped or changed", content=False)


def _objects(data: object) -> Iterator[Json]:
    if isinstance(data, dict):
        yield data
        data = list(data.values())
    for inner in data if isinstance(data, list) else ():
        yield from _objects(inner)


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _is_same(arrived: object, sent: object) -> bool:
    """Gateways in Rust and Go hold a fraction in 32 bits, and write it with that error."""
    if isinstance(arrived, float) and isinstance(sent, float):
        return math.isclose(arrived, sent, rel_tol=1e-6)
    return arrived == sent


def _has(body: Json, setting: Setting) -> bool:
    keys = set(map(_plain, setting.keys))
    return any(
        _plain(key) in keys
        and _is_same(value, setting.value)
        and setting.beside in json.dumps(holder)
        for holder in _objects(body)
        for key, value in holder.items()
    )


def _settings(expected: Expected, exchange: "Exchange") -> Iterator[Loss]:
    request = exchange.request
    for setting in expected.settings:
        if request.dialect in setting.upstreams and not _has(request.body, setting):
            yield Loss(f"`{setting.keys[0]}` is dropped or changed", content=False)
    for meaning in expected.meanings:
        arrived = getattr(request, meaning.attribute)
        if request.dialect in meaning.upstreams and arrived not in meaning.values:
            change = "is dropped" if arrived in (None, []) else f"arrives as {arrived!r}"
            yield Loss(f"{_MEANINGS[meaning.attribute]} {change}", content=False)
    betas = f"{exchange.headers.get('anthropic-beta')} {request.body.get('anthropic_beta')}"
    if request.dialect == "messages" and any(beta not in betas for beta in expected.betas):
        yield Loss("the `anthropic-beta` header is dropped or cut", content=False)


def losses(expected: Expected, dialect: str, exchange: "Exchange") -> list[Loss]:
    """A gateway may add to a request. It must keep all that its upstream's dialect can say."""
    request = exchange.request
    found = [
        *_conversation(expected.markers, request, translated=request.dialect != dialect),
        *_calls(expected, request),
        *_tools(expected, request),
        *_settings(expected, exchange),
    ]
    return list(dict.fromkeys(found))
