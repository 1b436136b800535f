"""D39 and D40: Gemini."""

from qarig.model_fake.datamodel import Frame, Request, Wire
from qarig.model_fake.dialects.chat import DONE
from qarig.model_fake.variations.base import Variation, on_the_wire
from qarig.model_fake.variations.parts import gemini_parts

DEFECTS: list[Variation] = []
_defect = on_the_wire(DEFECTS, "gemini")


@_defect
def _d39(wire: Wire, request: Request) -> None:
    """the stream ends with `data: [DONE]`"""
    if wire.frames:
        wire.frames.append(Frame(DONE))


@_defect
def _d40(wire: Wire, request: Request) -> None:
    """a `functionCall` part loses its `thoughtSignature`"""
    for part in gemini_parts(wire):
        if "functionCall" in part:
            part.pop("thoughtSignature", None)
