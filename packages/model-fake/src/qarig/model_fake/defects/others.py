"""D27 to D40: Messages, Responses and Gemini."""

from qarig.model_fake.dialects.chat import DONE
from qarig.model_fake.neutral import Answer, Frame, Request, Wire
from qarig.model_fake.picks import drop, events, gemini_parts, payloads
from qarig.model_fake.variations import Variation, on_the_wire

OTHER_DEFECTS: list[Variation] = []
_messages = on_the_wire(OTHER_DEFECTS, "messages")
_responses = on_the_wire(OTHER_DEFECTS, "responses")
_gemini = on_the_wire(OTHER_DEFECTS, "gemini")


@_messages
def _d27(wire: Wire, request: Request) -> None:
    """a block starts at the index of one that was never stopped"""
    drop(wire, [f for f in wire.frames or () if f.event == "content_block_stop"][:-1])
    for data in events(wire):
        if "index" in data:
            data["index"] = 0


@_messages
def _d28(wire: Wire, request: Request) -> None:
    """block indexes skip a number"""
    last = len(events(wire, "content_block_start")) - 1
    for data in events(wire):
        if data.get("index") == last:
            data["index"] += 1


@_messages
def _d29(wire: Wire, request: Request) -> None:
    """`thinking_delta` goes into a text block"""
    for data in events(wire, "content_block_start"):
        if data["content_block"]["type"] == "thinking":
            data["content_block"] = {"type": "text", "text": ""}


def _drop_bare_signature(answer: Answer, request: Request) -> None:
    answer.blocks = [block for block in answer.blocks if block.kind != "thinking" or block.text]


OTHER_DEFECTS.append(
    Variation(
        "D30",
        "a thinking block that has only a signature is dropped",
        "messages",
        answer=_drop_bare_signature,
    )
)


@_messages
def _d31(wire: Wire, request: Request) -> None:
    """all `input_json_delta` events are dropped"""
    deltas = [f for f in wire.frames or () if f.event == "content_block_delta"]
    drop(wire, [f for f in deltas if f.data["delta"]["type"] == "input_json_delta"])


@_messages
def _d32(wire: Wire, request: Request) -> None:
    """a `tool_use` block starts without `input`"""
    for data in events(wire, "content_block_start"):
        data["content_block"].pop("input", None)


@_messages
def _d33(wire: Wire, request: Request) -> None:
    """`stop_reason` is `end_turn` after a tool call"""
    for data in payloads(wire):
        if (ending := data.get("delta", data)).get("stop_reason") == "tool_use":
            ending["stop_reason"] = "end_turn"


@_messages
def _d34(wire: Wire, request: Request) -> None:
    """`message_start` lacks `type` and `role`"""
    for data in events(wire, "message_start"):
        del data["message"]["type"], data["message"]["role"]


@_messages
def _d35(wire: Wire, request: Request) -> None:
    """`input_tokens` also counts cached tokens"""
    for data in payloads(wire):
        if "input_tokens" in (usage := data.get("message", data).get("usage", {})):
            cached = usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
            usage["input_tokens"] += cached


@_responses
def _d36(wire: Wire, request: Request) -> None:
    """deltas arrive for an item and a part that were never added"""
    drop(wire, [frame for frame in wire.frames or () if frame.event.endswith(".added")])
    for number, data in enumerate(events(wire)):
        data["sequence_number"] = number


@_responses
def _d37(wire: Wire, request: Request) -> None:
    """one item's events each have a new `item_id`"""
    for number, data in enumerate(events(wire)):
        if "item_id" in data:
            data["item_id"] += f"x{number}"


@_responses
def _d38(wire: Wire, request: Request) -> None:
    """an answer cut by `max_output_tokens` is `completed`"""
    for frame in wire.frames or ():
        if frame.event == "response.incomplete":
            frame.event = frame.data["type"] = "response.completed"
    for data in payloads(wire):
        response = data.get("response", data)
        for holder in (response, data.get("item", {}), *response.get("output", ())):
            if holder.get("status") == "incomplete":
                holder["status"] = "completed"
        if "incomplete_details" in response:
            response["incomplete_details"] = None


@_gemini
def _d39(wire: Wire, request: Request) -> None:
    """the stream ends with `data: [DONE]`"""
    if wire.frames:
        wire.frames.append(Frame(DONE))


@_gemini
def _d40(wire: Wire, request: Request) -> None:
    """a `functionCall` part loses its `thoughtSignature`"""
    for part in gemini_parts(wire):
        if "functionCall" in part:
            part.pop("thoughtSignature", None)
