"""Defects in a response's form: each listed defect in the other dialects, and more."""

import itertools
import json

from qarig.core import Defects
from qarig.model_conformance.defects.edits import (
    LIMIT_KEYS,
    OUTPUT_KEYS,
    STOP_KEYS,
    TEXT_KEYS,
    USAGE_KEYS,
    calls,
    change,
    fail,
    remove,
    tables,
    without,
)
from qarig.model_conformance.defects.relay import Event, Relay, RelayedExchange

defects = Defects()
_ARGUMENT_KEYS = ("arguments", "partial_json")


@defects.caught_by("http.completes")
def _(exchange: RelayedExchange) -> None:
    """the connection is dropped before a stream's last chunk"""
    exchange.cut = exchange.events is not None


@defects.caught_by("http.content-type")
def _(exchange: RelayedExchange) -> None:
    """a stream is sent as text/plain"""
    exchange.reply_headers |= {"content-type": "text/plain"} if exchange.events else {}


@defects.caught_by("body.shape")
def _(exchange: RelayedExchange) -> None:
    """an unstreamed reply has no role"""
    remove(exchange.body, "role")


@defects.caught_by("stream.framing")
def _(exchange: RelayedExchange) -> None:
    """an event's JSON is cut short"""
    for event in (exchange.events or [])[1:2]:
        event.data = json.dumps(event.data)[:-1]


@defects.caught_by("stream.error-field")
def _(exchange: RelayedExchange) -> None:
    """an error arrives in an SSE field named `error:`"""
    if exchange.events and exchange.request_contains("weather"):
        exchange.events, exchange.tail = exchange.events[:1], b'error: {"message": "planted"}\n\n'


@defects.caught_by("stream.shape")
def _(exchange: RelayedExchange) -> None:
    """text deltas are lists"""
    change(exchange.events and exchange.payloads, TEXT_KEYS, str, lambda text: [text])


@defects.caught_by("stream.terminator", except_in=("gemini",))
def _(exchange: RelayedExchange) -> None:
    """the last event never comes"""
    exchange.events = exchange.events and exchange.events[:-1]


@defects.caught_by("stream.id")
def _(exchange: RelayedExchange) -> None:
    """the response id changes within a stream"""
    for number, data in enumerate(exchange.payloads):
        holder = data.get("response", data)
        for key in {"id", "responseId"} & set(holder):
            holder[key] += str(number)


@defects.caught_by("stream.order")
def _(exchange: RelayedExchange) -> None:
    """the opening event never comes"""
    without(exchange, "message_start")
    without(exchange, "response.created")


@defects.caught_by("stream.event-name")
def _(exchange: RelayedExchange) -> None:
    """events have no `event:` line"""
    for event in exchange.events or ():
        event.name = ""


@defects.caught_by("stream.sequence")
def _(exchange: RelayedExchange) -> None:
    """`sequence_number` is always 0"""
    change(exchange.payloads, ("sequence_number",), int, lambda _: 0)


@defects.caught_by("stream.sdk-assembly")
def _(exchange: RelayedExchange) -> None:
    """every delta repeats the role"""
    change(exchange.payloads, ("delta",), dict, lambda delta: {"role": "assistant", **delta})


@defects.caught_by("items.index")
def _(exchange: RelayedExchange) -> None:
    """events lack `output_index`"""
    remove(exchange.payloads, "output_index")


@defects.caught_by("items.final")
def _(exchange: RelayedExchange) -> None:
    """the final response differs from the deltas"""
    change(exchange.events and exchange.payloads[-1], ("text",), str, str.upper)


@defects.caught_by("finish.present")
def _(exchange: RelayedExchange) -> None:
    """the stop reason is never set"""
    remove(exchange.payloads, *STOP_KEYS)
    change(exchange.body, ("status",), str, lambda said: said.replace("completed", "in_progress"))


@defects.caught_by("finish.once")
def _(exchange: RelayedExchange) -> None:
    """every chunk has a stop reason"""
    for data in exchange.payloads:
        for choice in data.get("choices", ()):
            choice["finish_reason"] = choice["finish_reason"] or "stop"
        for candidate in data.get("candidates", ()):
            candidate.setdefault("finishReason", "STOP")


@defects.caught_by("finish.length", except_in=("responses",))
def _(exchange: RelayedExchange) -> None:
    """a reply cut by the limit says that it is whole"""
    whole = {"length": "stop", "max_tokens": "end_turn", "MAX_TOKENS": "STOP"}
    change(exchange.payloads, STOP_KEYS, str, lambda said: whole.get(said, said))


@defects.caught_by("tools.name")
def _(exchange: RelayedExchange) -> None:
    """a call's name is empty"""
    for call in calls(exchange):
        call["name"] = ""


@defects.caught_by("tools.id")
def _(exchange: RelayedExchange) -> None:
    """parallel calls share one id"""
    change(
        exchange.payloads,
        ("id", "call_id"),
        str,
        lambda i: "x" if i[:5] in ("call_", "toolu") else i,
    )


@defects.caught_by("tools.arguments-type")
def _(exchange: RelayedExchange) -> None:
    """unstreamed arguments have the other JSON type"""
    for call in calls(exchange) if exchange.events is None else ():
        change(call, ("input", "args"), dict, json.dumps)
        change(call, ("arguments",), str, lambda text: {"text": text})


@defects.caught_by("tools.arguments-json")
def _(exchange: RelayedExchange) -> None:
    """the closing brace of the arguments is lost"""
    change(exchange.payloads, (*_ARGUMENT_KEYS, "delta"), str, lambda text: text.replace("}", ""))


@defects.caught_by("tools.arguments-done")
def _(exchange: RelayedExchange) -> None:
    """`function_call_arguments.done` never comes"""
    without(exchange, "function_call_arguments.done")


@defects.caught_by("thinking.signature", except_in=("gemini",))
def _(exchange: RelayedExchange) -> None:
    """thinking has an empty signature"""
    change(exchange.payloads, ("signature",), str, lambda _: "")


@defects.caught_by("usage.present")
def _(exchange: RelayedExchange) -> None:
    """an unstreamed reply has no usage"""
    remove(exchange.body, *USAGE_KEYS)


@defects.caught_by("usage.sums")
def _(exchange: RelayedExchange) -> None:
    """the output count is always 0"""
    change(exchange.payloads, OUTPUT_KEYS, int, lambda _: 0)


@defects.caught_by("usage.reasoning", except_in=("chat",))
def _(exchange: RelayedExchange) -> None:
    """reasoning tokens are left out of the output count"""
    for usage in (t for t in tables(exchange.payloads) if "output_tokens_details" in t):
        usage["output_tokens"] -= usage["output_tokens_details"]["reasoning_tokens"]


@defects.caught_by("usage.unasked", before=True)
def _(exchange: RelayedExchange) -> None:
    """a usage chunk comes unasked"""
    exchange.request |= (
        {"stream_options": {"include_usage": True}} if exchange.request.get("stream") else {}
    )


@defects.caught_by("limit.honoured", before=True)
def _(exchange: RelayedExchange) -> None:
    """the token limit is ignored"""
    change(exchange.request, LIMIT_KEYS, int, lambda _: 4000)


@defects.caught_by("text.replacement")
def _(exchange: RelayedExchange) -> None:
    """a split character becomes U+FFFD"""
    change(exchange.payloads, TEXT_KEYS, str, lambda text: text.replace("好", "\ufffd\ufffd"))


@defects.caught_by("errors.status")
def _(exchange: RelayedExchange) -> None:
    """a failure is a 200 with `null`"""
    if exchange.status != 200:
        exchange.status, exchange.body = 200, None


@defects.caught_by("errors.shape")
def _(exchange: RelayedExchange) -> None:
    """errors have a web framework's shape"""
    if exchange.status != 200:
        exchange.body = {"detail": "Bad request"}


@defects.caught_by("errors.retry-after")
class _Limits(Relay):
    """a 429's `retry-after` is renamed"""

    def __init__(self, upstream: str) -> None:
        super().__init__(upstream, after=self._limit)
        self._served = itertools.count(1)

    def _limit(self, exchange: RelayedExchange) -> None:
        if next(self._served) == 5:
            fail(exchange, 429)
            exchange.reply_headers["x-upstream-retry-after"] = "1"


@defects.caught_by("stream.terminator", except_in=("chat", "gemini"))
def _(exchange: RelayedExchange) -> None:
    """`data: [DONE]` replaces the last event"""
    if exchange.events:
        exchange.events[-1] = Event("", "[DONE]")
