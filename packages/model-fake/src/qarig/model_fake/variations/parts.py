"""Finds the parts of a rendered response that variations change."""

from collections.abc import Iterator
from typing import Any

from qarig.model_fake.datamodel import Frame, Wire

Json = dict[str, Any]


def payloads(wire: Wire) -> list[Json]:
    """The body, or each event's data."""
    found = [wire.body] if wire.frames is None else [frame.data for frame in wire.frames]
    return [data for data in found if isinstance(data, dict)]


def events(wire: Wire, *names: str) -> list[Json]:
    """The data of a stream's events, or of those with these names."""
    chosen = [f.data for f in wire.frames or () if not names or f.event in names]
    return [data for data in chosen if isinstance(data, dict)]


def choices(wire: Wire) -> list[Json]:
    return [choice for data in payloads(wire) for choice in data.get("choices", ())]


def chat_calls(wire: Wire) -> list[Json]:
    """Each tool call of a chat body, or each tool call delta of a chat stream."""
    holders = [choice.get("delta") or choice.get("message") or {} for choice in choices(wire)]
    return [call for holder in holders for call in holder.get("tool_calls") or ()]


def streamed_calls(wire: Wire) -> list[Json]:
    return chat_calls(wire) if wire.frames else []


def call_frames(wire: Wire) -> dict[int, list[Frame]]:
    """The frames of each call in a chat stream, by the call's index."""
    grouped: dict[int, list[Frame]] = {}
    for frame in wire.frames or ():
        for call in chat_calls(Wire(frames=[frame])):
            grouped.setdefault(call.get("index", 0), []).append(frame)
    return grouped


def call_of(frame: Frame) -> Json:
    return chat_calls(Wire(frames=[frame]))[0]


def gemini_parts(wire: Wire) -> Iterator[Json]:
    for data in payloads(wire):
        for candidate in data.get("candidates", ()):
            yield from candidate["content"]["parts"]


def drop(wire: Wire, unwanted: list[Frame]) -> None:
    if wire.frames:
        gone = set(map(id, unwanted))
        wire.frames = [frame for frame in wire.frames if id(frame) not in gone]
