"""Where in a stream a gate holds or a fault strikes."""

from collections.abc import Sequence
from typing import Literal

from qarig.model_fake.datamodel import ApiError, Frame

Place = Literal["inside_text", "text", "call_name", "inside_arguments", "arguments", "content"]


def _after_deltas(frames: Sequence[Frame], deltas: int) -> int:
    places = [index for index, frame in enumerate(frames) if frame.delta]
    if not places:
        return min(1, len(frames) - 1)
    return places[min(deltas, len(places)) - 1] + 1 if deltas else places[0]


def position_after(frames: Sequence[Frame], after: int | Place) -> int:
    """How many frames are sent by then. The end of the stream never is.

    `after` is a number of deltas, or a place in the text or in the last call.
    """
    if isinstance(after, int) or after == "content":
        return _after_deltas(frames, len(frames) if after == "content" else int(after))
    wanted = "text" if after.endswith("text") else "arguments"
    names = [i for i, frame in enumerate(frames) if frame.part == "name" and wanted != "text"]
    start = names[-1] if names else -1
    pieces = [i for i, frame in enumerate(frames) if frame.part == wanted and i > start]
    if not pieces and not names:
        lacking = "text" if wanted == "text" else "call"
        raise ApiError(f"qarig fake model: after={after!r} needs a reply with a {lacking}")
    if after in ("text", "arguments"):
        return (pieces or names)[-1] + 1
    if after == "inside_text":
        return pieces[max(len(pieces) // 2 - 1, 0)] + 1
    if not names:
        return pieces[-1]  # Gemini sends a call whole or not at all
    sent = pieces[: len(pieces) // 2] if after == "inside_arguments" else []
    return (sent or names)[-1] + 1
