"""Defects in what an endpoint does with a request, where each response looks right by itself."""

import asyncio
import json
import re
from collections.abc import Callable

from qarig.model_conformance.defects.planting import (
    CHOICE_KEYS,
    INPUT_KEYS,
    STOP_KEYS,
    STOP_SEQUENCE_KEYS,
    TEXT_KEYS,
    TOTAL_KEYS,
    Defects,
    change,
    fail,
    remove,
    tables,
)
from qarig.model_conformance.defects.relay import Relay, Trip
from qarig.model_conformance.media import SAMPLES_BY_KIND

DEFECTS = Defects()
_before, _after = DEFECTS.before, DEFECTS.after


def _fails(check: str, what: str, when: Callable[[Trip], object], status: int = 500) -> None:
    def hook(trip: Trip) -> None:
        if when(trip):
            fail(trip, status)

    hook.__doc__ = f"{what} gets a {status}"
    _after(check)(hook)


_fails("tools.call", "a request with tools", lambda trip: trip.says("get_weather"))
_fails("tools.parallel", "a reply with two calls", lambda trip: trip.says("Tokyo"))
_fails("errors.bad-request", "a bad request", lambda trip: trip.status == 400)
_fails("errors.context-overflow", "a context overflow", lambda trip: len(trip.raw) > 100_000)
_fails(
    "thinking.replay", "replayed thinking", lambda t: t.says("A train") and t.says("ZEPHYR"), 400
)
for _kind, _sample in SAMPLES_BY_KIND.items():
    _fails(f"media.{_kind}", _sample.name, lambda trip, s=_sample: trip.says(s.question))  # type: ignore[misc]


def drop_system(trip: Trip) -> None:
    """the system prompt is dropped"""
    remove(trip.request, "system", "instructions", "systemInstruction")
    change(trip.request, ("messages",), list, lambda ms: [m for m in ms if m["role"] != "system"])


def drop_stop(trip: Trip) -> None:
    """stop sequences are ignored"""
    remove(trip.request, *STOP_SEQUENCE_KEYS)


def drop_choice(trip: Trip) -> None:
    """`tool_choice` is ignored"""
    remove(trip.request, *CHOICE_KEYS)


_before("text.system")(drop_system)
_before("stop.sequence")(drop_stop)
for _choice in ("none", "required", "named"):
    _before(f"tools.choice-{_choice}")(drop_choice)


@_after("text.reply")
def _(trip: Trip) -> None:
    """the text is lost"""
    change(trip.payloads, TEXT_KEYS, str, lambda _: "")


@_after("text.unicode")
def _(trip: Trip) -> None:
    """UTF-8 is read as Latin-1"""
    change(trip.payloads, TEXT_KEYS, str, lambda text: text.encode().decode("latin-1"))


@_before("text.turns")
def _(trip: Trip) -> None:
    """only the last message is read"""
    change(trip.request, ("messages", "input", "contents"), list, lambda turns: turns[-1:])


@_after("stop.reason")
def _(trip: Trip) -> None:
    """a stop sequence ends with `end_turn`"""
    change(trip.payloads, STOP_KEYS, str, lambda said: said.replace("stop_sequence", "end_turn"))


@_before("output.schema")
def _(trip: Trip) -> None:
    """the output schema is ignored"""
    remove(trip.request, "response_format", "format", "responseMimeType")


@_before("tools.round-trip")
def _(trip: Trip) -> None:
    """a tool's result is emptied"""
    trip.request = json.loads(re.sub(r'"Sunny[^"]*"', '""', json.dumps(trip.request)))


def drop_bare_signature(trip: Trip) -> None:
    """a thinking block with only a signature is dropped from the stream"""
    if trip.events and trip.says("omitted"):
        trip.events = [event for event in trip.events if event.data.get("index") != 0]
        change(trip.payloads, ("index",), int, lambda index: index - 1)


_after("thinking.signature-only")(drop_bare_signature)


@_after("pairs.text")
def _(trip: Trip) -> None:
    """a stream loses a word"""
    change(trip.events and trip.payloads, TEXT_KEYS, str, lambda text: text.replace(" brown", ""))


@_after("pairs.arguments")
def _(trip: Trip) -> None:
    """streamed arguments lose a letter"""
    keys = ("arguments", "partial_json", "delta", "city")
    change(trip.events and trip.payloads, keys, str, lambda text: text.replace("P", ""))


@_after("pairs.stop")
def _(trip: Trip) -> None:
    """a whole reply is called cut when it is not streamed"""
    cut = {"stop": "length", "end_turn": "max_tokens", "STOP": "MAX_TOKENS"}
    change(trip.body, STOP_KEYS, str, lambda said: cut.get(said, said))
    if trip.dialect == "responses" and trip.body and trip.status == 200:
        trip.body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@_after("pairs.usage")
def _(trip: Trip) -> None:
    """a stream's usage is an estimate"""
    change(trip.events and trip.payloads, (*INPUT_KEYS, *TOTAL_KEYS), int, lambda count: count + 9)


@_after("cache.usage", but=("messages",))
def _(trip: Trip) -> None:
    """cached tokens are added to the input again"""
    for usage in [table for table in tables(trip.payloads) if set(TOTAL_KEYS) & set(table)]:
        cached = sum(
            t.get("cached_tokens", 0) + t.get("cachedContentTokenCount", 0) for t in tables(usage)
        )
        for key in set(usage) & {*INPUT_KEYS, *TOTAL_KEYS}:
            usage[key] += cached


@_after("models.list")
def _(trip: Trip) -> None:
    """the model list is a bare array"""
    if trip.method == "GET":
        trip.body = ["fake-1"]


@_before("errors.unknown-model")
def _(trip: Trip) -> None:
    """an unknown model is served by another"""
    trip.path = trip.path.replace("does-not-exist", "other")
    change(trip.request, ("model",), str, lambda _: "fake-1")


@_after("connection.concurrent")
def _(trip: Trip) -> None:
    """a reply holds another request's text"""
    change(trip.payloads, TEXT_KEYS, str, lambda text: text.replace("CINNAMON", "ALBATROSS"))


@_after("connection.reuse")
def _(trip: Trip) -> None:
    """the fifth stream on a connection breaks off"""
    trip.cut = trip.number == 5


@_after("connection.reuse")
def _(trip: Trip) -> None:
    """the fifth request on a connection gets a 500"""
    if trip.number == 5:
        fail(trip)


@DEFECTS.relay("connection.keep-alive")
class _ClosesSilently(Relay):
    """the connection is closed after each response, without a word"""

    async def serve(self, trip: Trip, writer: asyncio.StreamWriter) -> None:
        await super().serve(trip, writer)
        writer.close()


@DEFECTS.relay("connection.hang-up")
class _Crashes(Relay):
    """the server fails for good after a long stream is begun and dropped"""

    crashed = False

    async def serve(self, trip: Trip, writer: asyncio.StreamWriter) -> None:
        if self.crashed:
            raise ConnectionResetError
        self.crashed = trip.says("Count from")
        await super().serve(trip, writer)
