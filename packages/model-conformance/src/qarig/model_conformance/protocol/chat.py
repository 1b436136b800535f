"""Judges a reply of OpenAI Chat Completions.

Invariants of a stream: one response id; the role comes first; a call opens with the next index, an
id, a type and a name; `finish_reason` comes once, after all content; `[DONE]` is last.
"""

import json

from qarig.core import SSEEvent
from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.parser import NULL, Draft, ResponseParser, obj, objs, string
from qarig.model_conformance.protocol.reply_rules import openai_error_problem, read_openai_usage
from qarig.model_conformance.protocol.request import EndpointRequest, Json


class ChatParser(ResponseParser):
    dialect = "chat"
    vendor = "openai"
    stops = {  # noqa: RUF012
        "stop": "end_turn",
        "length": "max_tokens",
        "tool_calls": "tool_use",
        "function_call": "tool_use",
        "content_filter": "refusal",
    }

    def __init__(self, request: EndpointRequest) -> None:
        super().__init__(request)
        self._by_index: dict[object, Draft] = {}
        self._opened = False
        self._refused = False

    @property
    def stop(self) -> c.StopReason | None:
        return "refusal" if self._refused else super().stop

    def error_problem(self, body: Json) -> str | None:
        return openai_error_problem(body)

    def read_body(self, body: Json) -> None:
        kind = "chat.completion"
        self.fields("the body", body, id=str, object=kind, created=int, model=str, choices=list)
        self.id, choices = string(body.get("id")), objs(body.get("choices"))
        self.expect("body.shape", len(choices) == 1, f"it has {len(choices)} choices", fatal=True)
        for choice in choices[:1]:
            self.fields("the choice", choice, index=int, message=dict)
            self.fields("the message", message := obj(choice.get("message")), role="assistant")
            self._content("the message", message)
            for call in objs(message.get("tool_calls")):
                self._arguments(self._open(call), obj(call.get("function")))
            self.raw_stop = string(choice.get("finish_reason")) or None
        if usage := obj(body.get("usage")):
            read_openai_usage(self, usage, "prompt_tokens", "completion_tokens")

    def read_event(self, event: SSEEvent, data: Json) -> None:
        choices, usage = data.get("choices"), obj(data.get("usage"))
        # Azure's content filter sends chunks that belong to no response.
        if data.get("id") == data.get("object") == "" and not usage:
            return
        self.fields("a chunk", data, id=str, object="chat.completion.chunk", created=int, model=str)
        self.same_id(data.get("id"))
        if usage:
            self.expect(
                "usage.chunk-choices", type(choices) is list, "the usage chunk lacks `choices`"
            )
            self.expect("usage.once", self.usage is None, "usage comes on more than one chunk")
            read_openai_usage(self, usage, "prompt_tokens", "completion_tokens")
        else:
            self.fields("a chunk", data, choices=list)
        if not self.request.with_usage:
            message = "a usage chunk with no choices comes, although none was asked for"
            self.expect("usage.unasked", choices or not usage, message)
        for choice in objs(choices):
            self._choice(choice)

    def read_done(self) -> None:
        self.expect("stream.terminator", not self.ended, "`data: [DONE]` comes twice")
        self.ended = True

    def end_stream(self) -> None:
        message = "the stream closes without `data: [DONE]`"
        self.expect("stream.terminator", self.ended, message, fatal=self.raw_stop is None)

    def _choice(self, choice: Json) -> None:
        delta, finish = obj(choice.get("delta")), choice.get("finish_reason")
        self.fields("a choice", choice, index=int, delta=dict, finish_reason=(str, NULL))
        self.expect("stream.shape", not choice.get("index"), "the only choice's index is not 0")
        if self.raw_stop is not None or finish is not None:
            more = delta.get("content") or delta.get("tool_calls") or finish is not None
            again = self.raw_stop is not None and more
            self.expect("finish.once", not again, "the stream goes on after a `finish_reason`")
        if (role := delta.get("role")) is not None or (delta and not self._opened):
            message = f"`delta.role` is {role!r}, not 'assistant'"
            if self.expect("stream.role", role == "assistant", message):
                self.expect(
                    "stream.sdk-assembly", not self._opened, "the role comes more than once"
                )
            self._opened = True
        self._content("a delta", delta)
        for call in objs(delta.get("tool_calls")):
            self._call_delta(call)
        self.raw_stop = finish if isinstance(finish, str) else self.raw_stop

    def _content(self, what: str, holder: Json) -> None:
        self.fields(what, holder, content=(str, NULL), refusal=(str, NULL), tool_calls=(list, NULL))
        if thinking := string(holder.get("reasoning_content")) or string(holder.get("reasoning")):
            self.append("thinking", thinking)
        if text := string(holder.get("content")) + string(holder.get("refusal")):
            self.append("text", text)
        self._refused |= bool(holder.get("refusal"))

    def _open(self, call: Json) -> Draft:
        name = string(obj(call.get("function")).get("name"))
        self.expect("tools.id", string(call.get("id")), f"a call opens with id {call.get('id')!r}")
        self.expect("tools.name", name, "a call opens without its name")
        self.fields("a call's opening", call, rule="tools.type", type="function")
        self.drafts.append(Draft("call", id=string(call.get("id")), name=name))
        return self.drafts[-1]

    def _arguments(self, draft: Draft, function: Json) -> None:
        kinds = (str, NULL) if self.request.stream else str
        self.fields("a function", function, rule="tools.arguments-type", arguments=kinds)
        arguments = function.get("arguments")
        draft.text += json.dumps(arguments) if isinstance(arguments, dict) else string(arguments)

    def _call_delta(self, call: Json) -> None:
        function, index = obj(call.get("function")), call.get("index")
        call_id, name, known = string(call.get("id")), string(function.get("name")), self.calls
        if not self.expect(
            "tools.delta-index", type(index) is int, "a tool call delta has no index"
        ):
            index = None
        draft = self._by_index.get(index)
        if draft and name and draft.name and (call_id or name) not in (draft.id, draft.name):
            self.expect("tools.delta-index", False, f"a second call opens at index {index}")
            draft = self._open(call)
        elif draft:
            changed = call_id and draft.id and call_id != draft.id
            self.expect("tools.id", not changed, "a call's id changes between its deltas")
            repeated = (call_id and call_id == draft.id) or (name and name == draft.name)
            self.expect("stream.sdk-assembly", not repeated, "a call's id or name comes again")
            draft.name += "" if name == draft.name else name
        elif not name and known and not known[-1].text:
            self.expect("tools.split", False, f"one call's arguments come at a new index, {index}")
            draft = known[-1]
        else:
            if not self.invalidated("calls"):
                self.exercised.add("tools.split")
                message = f"call number {len(known) + 1} has index {index}, not {len(known)}"
                self.expect("tools.delta-index", index == len(known), message)
            draft = self._open(call)
        self._by_index[index] = draft
        self._arguments(draft, function)
