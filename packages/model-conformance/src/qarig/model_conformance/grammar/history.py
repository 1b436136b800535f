"""Features of an agent's history: its earlier calls, their results, and its thinking."""

import json
from functools import partial

from qarig.model_conformance.grammar.builder import Call, RequestBuilder
from qarig.model_conformance.grammar.conversation import IMAGE, NOT_GEMINI, ODD, PARTS, PDF, TURNS
from qarig.model_conformance.grammar.expected import Kind
from qarig.model_conformance.grammar.feature import Features
from qarig.model_conformance.grammar.tools import (
    CODEX,
    CUSTOM,
    NAMESPACE,
    TOOL,
    custom_tool,
    namespace,
)

features = Features()
add = features.add
RESULT, PARALLEL = "a call and its result", "parallel calls and their results"
RESULT_PARTS = "a result as a list of parts"
THINKING = "earlier thinking before a call"


@add(RESULT, "results", TOOL, TURNS)
def _(r: RequestBuilder) -> None:
    r.step([call := r.call()], [r.result(call)])


@add("text before a call", "results", RESULT)
def _(r: RequestBuilder) -> None:
    text = r.text("assistant")
    said = r.message("assistant", text) if r.dialect == "responses" else r.part(text)
    r.step([call := r.call()], [r.result(call)], said)


@add("text after a call", "results", RESULT, only="messages gemini", gateway_only=True)
def _(r: RequestBuilder) -> None:
    entry = r.step([call := r.call()], [r.result(call)], r.part(r.text("assistant")))
    entry[r.by_dialect(gemini="parts", other="content")].append(r.part(r.text("assistant")))


@add('a call with `content: ""`', "results", RESULT, only="chat")
def _(r: RequestBuilder) -> None:
    r.step([call := r.call()], [r.result(call)])["content"] = ""


@add("a call without `content`", "results", RESULT, only="chat")
def _(r: RequestBuilder) -> None:
    del r.step([call := r.call()], [r.result(call)])["content"]


@add("a call with its `id` and `status`", "results", RESULT, only="responses")
def _(r: RequestBuilder) -> None:
    (call := r.call()).wire.update(id=f"fc_{r.word()}", status="completed")
    r.step([call], [r.result(call) | {"id": f"fco_{r.word()}"}])


@add("a call without arguments", "results", RESULT)
def _(r: RequestBuilder) -> None:
    name = r.offer({"type": "object", "properties": {}}, described=False)["name"]
    r.step([call := r.call(name, {})], [r.result(call)])


@add("a call with nested and unusual arguments", "results", RESULT)
def _(r: RequestBuilder) -> None:
    rows = [{"done": False, "note": None, "count": 0, "share": 0.5, "code": "007", "tags": ["a"]}]
    call = r.call(arguments={"query": r.text("call", ODD), "rows": rows, "empty": ""})
    r.step([call], [r.result(call)])


def _parallel(r: RequestBuilder, *, backwards: bool = False, ids: bool = True) -> None:
    calls = [first := r.call(), r.call(first.name)]
    results = [r.result(call) for call in calls]
    if not ids:
        for call, result in zip(calls, results, strict=True):
            del call.wire["functionCall"]["id"], result["functionResponse"]["id"]
    r.step(calls, results[::-1] if backwards else results)


add(PARALLEL, "results", RESULT)(_parallel)
add("results in another order than their calls", "results", PARALLEL, only=NOT_GEMINI)(
    partial(_parallel, backwards=True)
)
add("calls and results without ids", "results", PARALLEL, only="gemini")(
    partial(_parallel, ids=False)
)


@add("two steps with one tool", "results", RESULT)
def _(r: RequestBuilder) -> None:
    r.step([first := r.call()], [r.result(first)])
    r.step([second := r.call(first.name)], [r.result(second)])


@add(RESULT_PARTS, "results", RESULT, PARTS, only=NOT_GEMINI)
def _(r: RequestBuilder) -> None:
    call = r.call()
    parts = [r.part(r.text("result", answers=call.word)) for _ in range(2)]
    r.step([call], [r.result(call, parts)])


@add("an empty result", "results", RESULT)
def _(r: RequestBuilder) -> None:
    r.step([call := r.call()], [r.result(call, "")])


@add("a result without `content`", "results", RESULT, only="messages")
def _(r: RequestBuilder) -> None:
    del (result := r.result(call := r.call(), ""))["content"]
    r.step([call], [result])


@add("a result that is JSON", "results", RESULT)
def _(r: RequestBuilder) -> None:
    call = r.call()
    rows = [{"note": r.text("result", answers=call.word)}, 7]
    result = r.result(call, json.dumps(rows))
    if r.dialect == "gemini":
        result["functionResponse"]["response"] = {"rows": rows}
    r.step([call], [result])


@add("a result that is an error", "results", RESULT, only="messages")
def _(r: RequestBuilder) -> None:
    result = r.result(call := r.call())
    r.step([call], [result | r.keep("is_error", True, beside=result["content"])])


@add("user text right after a result", "results", RESULT)
def _(r: RequestBuilder) -> None:
    call = r.call()
    result, text = r.result(call), r.text("user")
    in_one_turn = r.dialect in ("messages", "gemini")
    r.step([call], [result, r.part(text) if in_one_turn else r.message("user", text)])


@add("calls of a tool that is no longer offered", "results", RESULT, only=NOT_GEMINI)
def _(r: RequestBuilder) -> None:
    r.step([call := r.call(f"gone_{r.word()}")], [r.result(call)])
    r.say("user", r.text("user", " Sum it up.", counted=False))
    if r.dialect == "responses":
        r.options.setdefault("tools", [])


def _media_result(kind: Kind, r: RequestBuilder) -> None:
    call = r.call()
    text, media = r.text("result", answers=call.word), r.media(kind, "result")
    result = r.result(call, text if r.dialect == "gemini" else [r.part(text), *media])
    if r.dialect == "gemini" and media:
        result["functionResponse"]["parts"] = media
    r.step([call], [result])


_WITH_MEDIA = "responses messages gemini"
add("an image in a tool's result", "image", IMAGE, RESULT, RESULT_PARTS, only=_WITH_MEDIA)(
    partial(_media_result, "image")
)
add("a PDF in a tool's result", "pdf", PDF, RESULT, RESULT_PARTS, only=_WITH_MEDIA)(
    partial(_media_result, "PDF")
)


def _custom_call(r: RequestBuilder, *, in_namespace: bool = False) -> None:
    tool, text, call_id = custom_tool(r), r.text("call"), f"call_{r.word()}"
    r.tools.append(kit := namespace(r, tool) if in_namespace else tool)
    r.expected.calls.append((tool["name"], text))
    wire = {"type": "custom_tool_call", "call_id": call_id, "name": tool["name"], "input": text}
    wire |= {"id": f"ctc_{r.word()}", "status": "completed"}
    call = Call(tool["name"], call_id, text.partition(" ")[0], wire)
    result = r.result(call) | {"type": "custom_tool_call_output", "id": f"ctco_{r.word()}"}
    if in_namespace:
        wire |= r.keep("namespace", kit["name"])
        result["output"] = [r.part(result["output"])]
    r.step([call], [result])


CUSTOM_CALL = "a `custom` tool's call and output"
add(CUSTOM_CALL, "extensions", RESULT, CUSTOM, **CODEX)(_custom_call)
add(
    "a `custom` call in a `namespace`, with parts as output",
    "extensions",
    CUSTOM_CALL,
    NAMESPACE,
    RESULT_PARTS,
    **CODEX,
)(partial(_custom_call, in_namespace=True))


@add("a call in a `namespace`", "results", RESULT, NAMESPACE, **CODEX)
def _(r: RequestBuilder) -> None:
    r.tools.append(kit := namespace(r))
    call = r.call(kit["tools"][0]["name"])
    call.wire |= r.keep("namespace", kit["name"])
    r.step([call], [r.result(call)])


@add(THINKING, "results", RESULT, only="responses messages")
def _(r: RequestBuilder) -> None:
    r.step([call := r.call()], [r.result(call)], r.thought())
    if r.dialect == "responses":
        r.options["store"] = False


@add("earlier thinking with only a signature", "results", THINKING, only="responses messages")
def _(r: RequestBuilder) -> None:
    thought, said = r.thought(hidden=True), r.part(r.text("assistant"), "assistant")
    if r.dialect == "messages":
        r.say("assistant", [thought, said])
    else:
        r.add("assistant", thought, r.message("assistant", [said], id="msg_1"))
        r.options["store"] = False


@add("`reasoning_content` sent back", "extensions", RESULT, only="chat", sent_by="Pydantic AI")
def _(r: RequestBuilder) -> None:
    entry = r.step([call := r.call()], [r.result(call)])
    entry |= r.keep("reasoning_content", f"I need {r.word()}.")
