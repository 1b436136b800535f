"""Defects in what an endpoint does with a request, where each response looks right by itself."""

import time
from functools import partial
from itertools import islice

from qarig.core import Defects
from qarig.model_conformance.defects.edits import (
    CHOICE_KEYS,
    INPUT_KEYS,
    STOP_KEYS,
    STOP_SEQUENCE_KEYS,
    TEXT_KEYS,
    TOTAL_KEYS,
    calls,
    change,
    drop,
    fail,
    remove,
    set_id,
    tables,
)
from qarig.model_conformance.defects.relay import ClientConnection, Relay, RelayedExchange

defects = Defects()


@defects.caught_by("errors.bad-request")
def _(exchange: RelayedExchange) -> None:
    """a bad request gets a 500"""
    if exchange.status == 400:
        fail(exchange)


@defects.caught_by("errors.context-overflow", before=True)
def _(exchange: RelayedExchange) -> None:
    """a prompt past the context window is silently cut"""
    change(exchange.request, TEXT_KEYS, str, lambda text: "".join(islice(text, 20_000)))


def _leave_as_text(parsed: int, exchange: RelayedExchange) -> None:
    """Unstreamed calls after the first `parsed` become text."""
    if len(found := calls(exchange)) <= parsed or exchange.events is not None:
        return
    text = '<tool_call>{"name": "get_weather", "arguments": {"city": "Paris"}}</tool_call>'
    late = {id(call) for call in found[parsed:]}

    def is_late(entry: object) -> bool:
        return any(id(table) in late for table in tables(entry))

    part = {"type": "output_text", "text": text, "annotations": []}
    said = {
        "output": {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]},
        "content": {"type": "text", "text": text},
        "parts": {"text": text},
    }
    for table in list(tables(exchange.body)):
        if "tool_calls" in table:
            table |= {"content": text, "tool_calls": table["tool_calls"][:parsed]}
        for key in (key for key in said if isinstance(table.get(key), list)):
            table[key] = [said[key] if is_late(entry) else entry for entry in table[key]]
    if not parsed:
        plain = {"tool_calls": "stop", "tool_use": "end_turn"}
        change(exchange.body, STOP_KEYS, str, lambda reason: plain.get(reason, reason))


defects.add("calls are left in the text", partial(_leave_as_text, 0), "tools.call")
defects.add("only the first call is parsed", partial(_leave_as_text, 1), "tools.parallel")


@defects.caught_by("thinking.replay", except_in=("chat",))
def _(exchange: RelayedExchange) -> None:
    """a signature is damaged on its way to the client"""
    change(
        exchange.payloads, ("signature", "encrypted_content", "thoughtSignature"), str, str.lower
    )


@defects.caught_by("thinking.replay", except_in=("responses", "messages", "gemini"))
def _(exchange: RelayedExchange) -> None:
    """with thinking on, an earlier call must come with `reasoning_content`"""
    earlier = (t for t in tables(exchange.request) if "tool_calls" in t)
    if exchange.request_contains('"reasoning_effort"') and any(
        "reasoning_content" not in t for t in earlier
    ):
        fail(exchange, 400)


@defects.caught_by("text.system", before=True)
def drop_system(exchange: RelayedExchange) -> None:
    """the system prompt is dropped"""
    remove(exchange.request, "system", "instructions", "systemInstruction")
    change(
        exchange.request,
        ("messages",),
        list,
        lambda ms: [m for m in ms if m.get("role") != "system"],
    )


@defects.caught_by("stop.sequence", before=True)
def _(exchange: RelayedExchange) -> None:
    """stop sequences are ignored"""
    remove(exchange.request, *STOP_SEQUENCE_KEYS)


@defects.caught_by("tools.choice-none", "tools.choice-required", "tools.choice-named", before=True)
def drop_choice(exchange: RelayedExchange) -> None:
    """`tool_choice` is ignored"""
    remove(exchange.request, *CHOICE_KEYS)


@defects.caught_by("text.reply")
def _(exchange: RelayedExchange) -> None:
    """the text is lost"""
    change(exchange.payloads, TEXT_KEYS, str, lambda _: "")


@defects.caught_by("text.unicode")
def _(exchange: RelayedExchange) -> None:
    """UTF-8 is read as Latin-1"""
    change(exchange.payloads, TEXT_KEYS, str, lambda text: text.encode().decode("latin-1"))


@defects.caught_by("text.turns", before=True)
def _(exchange: RelayedExchange) -> None:
    """only the last message is read"""
    change(exchange.request, ("messages", "input", "contents"), list, lambda turns: turns[-1:])


@defects.caught_by("stop.reason")
def _(exchange: RelayedExchange) -> None:
    """a stop sequence ends with `end_turn`"""
    change(
        exchange.payloads, STOP_KEYS, str, lambda said: said.replace("stop_sequence", "end_turn")
    )


@defects.caught_by("output.schema", before=True)
def _(exchange: RelayedExchange) -> None:
    """the output schema is ignored"""
    remove(exchange.request, "response_format", "format", "responseMimeType")


@defects.caught_by("tools.round-trip", before=True)
def _(exchange: RelayedExchange) -> None:
    """earlier calls are dropped, so that their results answer nothing"""
    remove(exchange.request, "tool_calls")
    drop(
        exchange.request,
        lambda e: e.get("type") in ("tool_use", "function_call") or "functionCall" in e,
    )


@defects.caught_by("thinking.signature-only")
def drop_bare_signature(exchange: RelayedExchange) -> None:
    """a thinking block with only a signature is dropped from the stream"""
    if exchange.events and exchange.request_contains("omitted"):
        exchange.events = [event for event in exchange.events if event.data.get("index") != 0]
        change(exchange.payloads, ("index",), int, lambda index: index - 1)


@defects.caught_by("pairs.text")
def _(exchange: RelayedExchange) -> None:
    """a stream loses a word"""
    change(
        exchange.events and exchange.payloads,
        TEXT_KEYS,
        str,
        lambda text: text.replace(" brown", ""),
    )


@defects.caught_by("pairs.arguments")
def _(exchange: RelayedExchange) -> None:
    """streamed arguments lose a letter"""
    keys = ("arguments", "partial_json", "delta", "city")
    change(exchange.events and exchange.payloads, keys, str, lambda text: text.replace("P", ""))


@defects.caught_by("pairs.stop")
def _(exchange: RelayedExchange) -> None:
    """a whole reply is called cut when it is not streamed"""
    cut = {"stop": "length", "end_turn": "max_tokens", "STOP": "MAX_TOKENS"}
    change(exchange.body, STOP_KEYS, str, lambda said: cut.get(said, said))
    if exchange.dialect == "responses" and exchange.body and exchange.status == 200:
        exchange.body |= {
            "status": "incomplete",
            "incomplete_details": {"reason": "max_output_tokens"},
        }


@defects.caught_by("pairs.usage")
def _(exchange: RelayedExchange) -> None:
    """a stream's usage is an estimate"""
    change(
        exchange.events and exchange.payloads,
        (*INPUT_KEYS, *TOTAL_KEYS),
        int,
        lambda count: count + 9,
    )


@defects.caught_by("cache.usage", except_in=("messages",))
def _(exchange: RelayedExchange) -> None:
    """cached tokens are added to the input again"""
    for usage in [table for table in tables(exchange.payloads) if set(TOTAL_KEYS) & set(table)]:
        cached = sum(
            t.get("cached_tokens", 0) + t.get("cachedContentTokenCount", 0) for t in tables(usage)
        )
        for key in set(usage) & {*INPUT_KEYS, *TOTAL_KEYS}:
            usage[key] += cached


@defects.caught_by("models.list")
def _(exchange: RelayedExchange) -> None:
    """the model list is a bare array"""
    if exchange.method == "GET":
        exchange.body = ["fake-1"]


@defects.caught_by("errors.unknown-model", before=True)
def _(exchange: RelayedExchange) -> None:
    """an unknown model is served by another"""
    exchange.path = exchange.path.replace("does-not-exist", "other")
    change(exchange.request, ("model",), str, lambda _: "fake-1")


@defects.caught_by("connection.concurrent")
def _(exchange: RelayedExchange) -> None:
    """a reply holds another request's text"""
    change(exchange.payloads, TEXT_KEYS, str, lambda text: text.replace("CINNAMON", "ALBATROSS"))


@defects.caught_by("connection.concurrent")
def _(exchange: RelayedExchange) -> None:
    """a response's id is the time in seconds"""
    set_id(exchange, f"reply-{int(time.time())}")


@defects.caught_by("connection.reuse")
def _(exchange: RelayedExchange) -> None:
    """the fifth stream on a connection breaks off"""
    exchange.cut = exchange.number == 5


@defects.caught_by("connection.reuse")
def _(exchange: RelayedExchange) -> None:
    """the fifth request on a connection gets a 500"""
    if exchange.number == 5:
        fail(exchange)


@defects.caught_by("connection.keep-alive")
class _ClosesSilently(Relay):
    """the connection is closed after each response, without a word"""

    async def serve(self, exchange: RelayedExchange, client: ClientConnection) -> None:
        await super().serve(exchange, client)
        client.writer.close()


@defects.caught_by("connection.hang-up")
class _Crashes(Relay):
    """the server fails for good after a long stream is begun and dropped"""

    crashed = False

    async def serve(self, exchange: RelayedExchange, client: ClientConnection) -> None:
        if self.crashed:
            raise ConnectionResetError
        self.crashed = exchange.request_contains("Count from")
        await super().serve(exchange, client)
