"""Defects in a response's form: each listed defect's siblings in the other dialects, and more."""

import json

from qarig.model_conformance.defects.planting import (
    LIMIT_KEYS,
    OUTPUT_KEYS,
    STOP_KEYS,
    TEXT_KEYS,
    USAGE_KEYS,
    Defects,
    calls,
    change,
    fail,
    remove,
    tables,
    without,
)
from qarig.model_conformance.defects.relay import Event, Trip

DEFECTS = Defects()
_after = DEFECTS.after
_ARGUMENT_KEYS = ("arguments", "partial_json")


@_after("http.completes")
def _(trip: Trip) -> None:
    """the connection is dropped before a stream's last chunk"""
    trip.cut = trip.events is not None


@_after("http.content-type")
def _(trip: Trip) -> None:
    """a stream is sent as text/plain"""
    trip.reply_headers |= {"content-type": "text/plain"} if trip.events else {}


@_after("body.shape")
def _(trip: Trip) -> None:
    """an unstreamed reply has no role"""
    remove(trip.body, "role")


@_after("stream.framing")
def _(trip: Trip) -> None:
    """an event's JSON is cut short"""
    for event in (trip.events or [])[1:2]:
        event.data = json.dumps(event.data)[:-1]


@_after("stream.error-field")
def _(trip: Trip) -> None:
    """an error arrives in an SSE field named `error:`"""
    if trip.events and trip.says("weather"):
        trip.events, trip.tail = trip.events[:1], b'error: {"message": "planted"}\n\n'


@_after("stream.shape")
def _(trip: Trip) -> None:
    """text deltas are lists"""
    change(trip.events and trip.payloads, TEXT_KEYS, str, lambda text: [text])


@_after("stream.terminator", but=("gemini",))
def _(trip: Trip) -> None:
    """the last event never comes"""
    trip.events = trip.events and trip.events[:-1]


@_after("stream.id")
def _(trip: Trip) -> None:
    """the response id changes within a stream"""
    for number, data in enumerate(trip.payloads):
        holder = data.get("response", data)
        for key in {"id", "responseId"} & set(holder):
            holder[key] += str(number)


@_after("stream.order")
def _(trip: Trip) -> None:
    """the opening event never comes"""
    without(trip, "message_start")
    without(trip, "response.created")


@_after("stream.event-name")
def _(trip: Trip) -> None:
    """events have no `event:` line"""
    for event in trip.events or ():
        event.name = ""


@_after("stream.sequence")
def _(trip: Trip) -> None:
    """`sequence_number` is always 0"""
    change(trip.payloads, ("sequence_number",), int, lambda _: 0)


@_after("stream.sdk-assembly")
def _(trip: Trip) -> None:
    """every delta repeats the role"""
    change(trip.payloads, ("delta",), dict, lambda delta: {"role": "assistant", **delta})


@_after("items.index")
def _(trip: Trip) -> None:
    """events lack `output_index`"""
    remove(trip.payloads, "output_index")


@_after("items.final")
def _(trip: Trip) -> None:
    """the final response differs from the deltas"""
    change(trip.events and trip.payloads[-1], ("text",), str, str.upper)


@_after("finish.present")
def _(trip: Trip) -> None:
    """the stop reason is never set"""
    remove(trip.payloads, *STOP_KEYS)
    change(trip.body, ("status",), str, lambda said: said.replace("completed", "in_progress"))


@_after("finish.once")
def _(trip: Trip) -> None:
    """every chunk has a stop reason"""
    for data in trip.payloads:
        for choice in data.get("choices", ()):
            choice["finish_reason"] = choice["finish_reason"] or "stop"
        for candidate in data.get("candidates", ()):
            candidate.setdefault("finishReason", "STOP")


@_after("finish.length", but=("responses",))
def _(trip: Trip) -> None:
    """a reply cut by the limit says that it is whole"""
    whole = {"length": "stop", "max_tokens": "end_turn", "MAX_TOKENS": "STOP"}
    change(trip.payloads, STOP_KEYS, str, lambda said: whole.get(said, said))


@_after("tools.name")
def _(trip: Trip) -> None:
    """a call's name is empty"""
    for call in calls(trip):
        call["name"] = ""


@_after("tools.id")
def _(trip: Trip) -> None:
    """parallel calls share one id"""
    change(
        trip.payloads, ("id", "call_id"), str, lambda i: "x" if i[:5] in ("call_", "toolu") else i
    )


@_after("tools.arguments-type")
def _(trip: Trip) -> None:
    """unstreamed arguments have the other JSON type"""
    for call in calls(trip) if trip.events is None else ():
        change(call, ("input", "args"), dict, json.dumps)
        change(call, ("arguments",), str, lambda text: {"text": text})


@_after("tools.arguments-json")
def _(trip: Trip) -> None:
    """the closing brace of the arguments is lost"""
    change(trip.payloads, (*_ARGUMENT_KEYS, "delta"), str, lambda text: text.replace("}", ""))


@_after("tools.arguments-done")
def _(trip: Trip) -> None:
    """`function_call_arguments.done` never comes"""
    without(trip, "function_call_arguments.done")


@_after("thinking.signature", but=("gemini",))
def _(trip: Trip) -> None:
    """thinking has an empty signature"""
    change(trip.payloads, ("signature",), str, lambda _: "")


@_after("usage.present")
def _(trip: Trip) -> None:
    """an unstreamed reply has no usage"""
    remove(trip.body, *USAGE_KEYS)


@_after("usage.sums")
def _(trip: Trip) -> None:
    """the output count is always 0"""
    change(trip.payloads, OUTPUT_KEYS, int, lambda _: 0)


@_after("usage.reasoning", but=("chat",))
def _(trip: Trip) -> None:
    """reasoning tokens are left out of the output count"""
    for usage in (t for t in tables(trip.payloads) if "output_tokens_details" in t):
        usage["output_tokens"] -= usage["output_tokens_details"]["reasoning_tokens"]


@DEFECTS.before("usage.unasked")
def _(trip: Trip) -> None:
    """a usage chunk comes unasked"""
    trip.request |= (
        {"stream_options": {"include_usage": True}} if trip.request.get("stream") else {}
    )


@DEFECTS.before("limit.honoured")
def _(trip: Trip) -> None:
    """the token limit is ignored"""
    change(trip.request, LIMIT_KEYS, int, lambda _: 4000)


@_after("text.replacement")
def _(trip: Trip) -> None:
    """a split character becomes U+FFFD"""
    change(trip.payloads, TEXT_KEYS, str, lambda text: text.replace("好", "\ufffd\ufffd"))


@_after("errors.status")
def _(trip: Trip) -> None:
    """a failure is a 200 with `null`"""
    if trip.status != 200:
        trip.status, trip.body = 200, None


@_after("errors.shape")
def _(trip: Trip) -> None:
    """errors have a web framework's shape"""
    if trip.status != 200:
        trip.body = {"detail": "Bad request"}


@_after("errors.retry-after")
def _(trip: Trip) -> None:
    """a 429's `retry-after` is renamed"""
    if trip.says("BANANA"):
        fail(trip, 429)
        trip.reply_headers["x-upstream-retry-after"] = "1"


@_after("stream.terminator", but=("chat", "gemini"))
def _(trip: Trip) -> None:
    """`data: [DONE]` replaces the last event"""
    if trip.events:
        trip.events[-1] = Event("", "[DONE]")
