"""D01 to D26, and D41: Chat Completions."""

from copy import deepcopy

from qarig.model_fake.datamodel import Answer, Frame, Request, Wire
from qarig.model_fake.dialects.chat import DONE
from qarig.model_fake.dialects.dialect import json_object
from qarig.model_fake.variations.base import Variation, on_the_wire
from qarig.model_fake.variations.parts import (
    call_frames,
    call_of,
    chat_calls,
    choices,
    drop,
    events,
    payloads,
    streamed_calls,
)

DEFECTS: list[Variation] = []
_defect = on_the_wire(DEFECTS, "chat")


@_defect
def _d01(wire: Wire, request: Request) -> None:
    """tool call deltas lack `index`"""
    for call in streamed_calls(wire):
        call.pop("index", None)


@_defect
def _d02(wire: Wire, request: Request) -> None:
    """parallel calls all have index 0"""
    for call in streamed_calls(wire):
        call["index"] = 0


@_defect
def _d03(wire: Wire, request: Request) -> None:
    """the first call has index 1"""
    for call in streamed_calls(wire):
        call["index"] = call.get("index", 0) + 1


@_defect
def _d04(wire: Wire, request: Request) -> None:
    """streamed calls lack `id`"""
    for call in streamed_calls(wire):
        call.pop("id", None)


@_defect
def _d05(wire: Wire, request: Request) -> None:
    """every call id is empty"""
    for call in chat_calls(wire):
        if call.get("id"):
            call["id"] = ""


@_defect
def _d06(wire: Wire, request: Request) -> None:
    """a call's first delta lacks `type` under a named `tool_choice`"""
    for call in streamed_calls(wire) if request.tool_choice == "named" else ():
        call.pop("type", None)


@_defect
def _d07(wire: Wire, request: Request) -> None:
    """`arguments` is an object, not a string"""
    for frames in call_frames(wire).values():
        whole = "".join(call_of(frame)["function"]["arguments"] for frame in frames)
        call_of(frames[0])["function"]["arguments"] = whole
        drop(wire, frames[1:])
    for call in chat_calls(wire):
        call["function"]["arguments"] = json_object(call["function"]["arguments"]) or {}


@_defect
def _d08(wire: Wire, request: Request) -> None:
    """the whole arguments are sent again after the fragments"""
    for frames in call_frames(wire).values():
        assert wire.frames
        again = deepcopy(frames[-1])
        whole = "".join(call_of(frame)["function"]["arguments"] for frame in frames)
        call_of(again)["function"]["arguments"] = whole
        last = next(i for i, frame in enumerate(wire.frames) if frame is frames[-1])
        wire.frames.insert(last + 1, again)


@_defect
def _d09(wire: Wire, request: Request) -> None:
    """the closing `}` of the arguments is dropped"""
    for frames in call_frames(wire).values():
        function = call_of(frames[-1])["function"]
        function["arguments"] = function["arguments"].removesuffix("}")


@_defect
def _d10(wire: Wire, request: Request) -> None:
    """one call is split into a name entry and an arguments entry"""
    for index, (first, *rest) in call_frames(wire).items():
        call_of(first)["index"] = 2 * index
        for frame in rest:
            call_of(frame)["index"] = 2 * index + 1


@_defect
def _d11(wire: Wire, request: Request) -> None:
    """the first delta's name is empty, and the real one comes later"""
    for first, *rest in call_frames(wire).values():
        if rest:
            function = call_of(first)["function"]
            call_of(rest[0])["function"]["name"], function["name"] = function["name"], ""


def _ignore_named_choice(request: Request) -> None:
    if request.tool_choice == "named":
        request.tool_choice, request.tool_names = "none", []


def _finish_as(wire: Wire, old: str, new: str | None) -> None:
    for choice in choices(wire):
        if choice.get("finish_reason") == old:
            choice["finish_reason"] = new


@_defect
def _d13(wire: Wire, request: Request) -> None:
    """a streamed tool call under `auto` finishes with `stop`"""
    if request.stream and request.tool_choice == "auto":
        _finish_as(wire, "tool_calls", "stop")


@_defect
def _d14(wire: Wire, request: Request) -> None:
    """arguments cut by the token limit finish with `tool_calls`"""
    if chat_calls(wire):
        _finish_as(wire, "length", "tool_calls")


@_defect
def _d15(wire: Wire, request: Request) -> None:
    """`finish_reason` is never set"""
    for choice in choices(wire):
        choice["finish_reason"] = None


@_defect
def _d16(wire: Wire, request: Request) -> None:
    """`finish_reason` is set on every chunk"""
    for choice in (every := choices(wire)):
        choice["finish_reason"] = every[-1]["finish_reason"] or "stop"


@_defect
def _d17(wire: Wire, request: Request) -> None:
    """each chunk has a new response id"""
    for number, chunk in enumerate(events(wire)):
        if chunk.get("id"):
            chunk["id"] += f"-{number}"


@_defect
def _d18(wire: Wire, request: Request) -> None:
    """`delta.role` is empty"""
    for choice in choices(wire):
        if "role" in choice.get("delta", {}):
            choice["delta"]["role"] = ""


@_defect
def _d19(wire: Wire, request: Request) -> None:
    """no usage despite `include_usage`"""
    drop(wire, [f for f in wire.frames or () if isinstance(f.data, dict) and f.data.get("usage")])


@_defect
def _d20(wire: Wire, request: Request) -> None:
    """the usage chunk lacks `choices`"""
    for chunk in events(wire):
        if chunk.get("usage"):
            del chunk["choices"]


@_defect
def _d21(wire: Wire, request: Request) -> None:
    """cumulative usage on every chunk"""
    *chunks, last = events(wire) or [{}]
    for number, chunk in enumerate(chunks if last.get("usage") else ()):
        prompt, output = last["usage"]["prompt_tokens"], last["usage"]["completion_tokens"]
        counts = {"prompt_tokens": prompt, "completion_tokens": min(number, output)}
        chunk["usage"] = {**counts, "total_tokens": sum(counts.values())}


def _think_first(request: Request) -> None:
    request.thinking = "hidden"


def _leave_out_reasoning(answer: Answer, request: Request) -> None:
    answer.usage.output -= answer.usage.reasoning


def _total_with_reasoning(wire: Wire, request: Request) -> None:
    for usage in (data["usage"] for data in payloads(wire) if data.get("usage")):
        usage["total_tokens"] += usage["completion_tokens_details"]["reasoning_tokens"]


@_defect
def _d23(wire: Wire, request: Request) -> None:
    """no `data: [DONE]`"""
    drop(wire, [frame for frame in wire.frames or () if frame.data == DONE])


@_defect
def _d24(wire: Wire, request: Request) -> None:
    """a streamed request's error arrives in an SSE field named `error:`"""
    if wire.status != 200 and request.body.get("stream"):
        wire.status, wire.frames = 200, [Frame(wire.body), Frame(DONE)]
    for frame in wire.frames or ():
        if isinstance(frame.data, dict) and "error" in frame.data:
            frame.data, frame.field = frame.data["error"], "error"


@_defect
def _d25(wire: Wire, request: Request) -> None:
    """a failure is a 200 with an error object"""
    wire.status = 200


@_defect
def _d26(wire: Wire, request: Request) -> None:
    """a 429's `retry-after` is renamed"""
    wire.headers = {
        f"llm_provider-{name}" if name.startswith("retry-after") else name: value
        for name, value in wire.headers.items()
    }


@_defect
def _d41(wire: Wire, request: Request) -> None:
    """every delta of a call repeats its id and its name"""
    for first, *rest in (map(call_of, frames) for frames in call_frames(wire).values()):
        for call in rest:
            call.update(id=first["id"], type="function")
            call["function"]["name"] = first["function"]["name"]


DEFECTS += [
    Variation("D12", "a named `tool_choice` is ignored with a 200", "chat", _ignore_named_choice),
    Variation(
        "D22",
        "reasoning tokens are left out of `completion_tokens`",
        "chat",
        _think_first,
        _leave_out_reasoning,
        _total_with_reasoning,
    ),
]
