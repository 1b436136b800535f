"""D27 to D35: Messages."""

from qarig.model_fake.datamodel import Answer, Request, Wire
from qarig.model_fake.variations.base import Variation, on_the_wire
from qarig.model_fake.variations.parts import drop, events, payloads

DEFECTS: list[Variation] = []
_defect = on_the_wire(DEFECTS, "messages")


@_defect
def _d27(wire: Wire, request: Request) -> None:
    """a block starts at the index of one that was never stopped"""
    drop(wire, [f for f in wire.frames or () if f.event == "content_block_stop"][:-1])
    for data in events(wire):
        if "index" in data:
            data["index"] = 0


@_defect
def _d28(wire: Wire, request: Request) -> None:
    """block indexes skip a number"""
    last = len(events(wire, "content_block_start")) - 1
    for data in events(wire):
        if data.get("index") == last:
            data["index"] += 1


@_defect
def _d29(wire: Wire, request: Request) -> None:
    """`thinking_delta` goes into a text block"""
    for data in events(wire, "content_block_start"):
        if data["content_block"]["type"] == "thinking":
            data["content_block"] = {"type": "text", "text": ""}


def _drop_bare_signature(answer: Answer, request: Request) -> None:
    answer.blocks = [block for block in answer.blocks if block.kind != "thinking" or block.text]


DEFECTS.append(
    Variation(
        "D30",
        "a thinking block that has only a signature is dropped",
        "messages",
        answer=_drop_bare_signature,
    )
)


@_defect
def _d31(wire: Wire, request: Request) -> None:
    """all `input_json_delta` events are dropped"""
    deltas = [f for f in wire.frames or () if f.event == "content_block_delta"]
    drop(wire, [f for f in deltas if f.data["delta"]["type"] == "input_json_delta"])


@_defect
def _d32(wire: Wire, request: Request) -> None:
    """a `tool_use` block starts without `input`"""
    for data in events(wire, "content_block_start"):
        data["content_block"].pop("input", None)


@_defect
def _d33(wire: Wire, request: Request) -> None:
    """`stop_reason` is `end_turn` after a tool call"""
    for data in payloads(wire):
        if (ending := data.get("delta", data)).get("stop_reason") == "tool_use":
            ending["stop_reason"] = "end_turn"


@_defect
def _d34(wire: Wire, request: Request) -> None:
    """`message_start` lacks `type` and `role`"""
    for data in events(wire, "message_start"):
        del data["message"]["type"], data["message"]["role"]


@_defect
def _d35(wire: Wire, request: Request) -> None:
    """`input_tokens` also counts cached tokens"""
    for data in payloads(wire):
        if "input_tokens" in (usage := data.get("message", data).get("usage", {})):
            cached = usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
            usage["input_tokens"] += cached
