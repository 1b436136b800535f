"""D36 to D38: Responses."""

from qarig.model_fake.datamodel import Request, Wire
from qarig.model_fake.variations.base import Variation, on_the_wire
from qarig.model_fake.variations.parts import drop, events, payloads

DEFECTS: list[Variation] = []
_defect = on_the_wire(DEFECTS, "responses")


@_defect
def _d36(wire: Wire, request: Request) -> None:
    """deltas arrive for an item and a part that were never added"""
    drop(wire, [frame for frame in wire.frames or () if frame.event.endswith(".added")])
    for number, data in enumerate(events(wire)):
        data["sequence_number"] = number


@_defect
def _d37(wire: Wire, request: Request) -> None:
    """one item's events each have a new `item_id`"""
    for number, data in enumerate(events(wire)):
        if "item_id" in data:
            data["item_id"] += f"x{number}"


@_defect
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
