"""Judges a reply of Anthropic Messages.

Invariants of a stream: events follow `_NEXT`; blocks open at 0, 1, 2 and so on, and each stops;
a delta goes to an open block of its own kind; usage is cumulative.
"""

import json
from dataclasses import replace

from qarig.core import SSEEvent
from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.parser import NULL, Draft, ResponseParser, obj, objs, string
from qarig.model_conformance.protocol.request import EndpointRequest, Json

_BLOCK_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop")
_NEXT = {
    "new": {"message_start": "content"},
    "content": {**dict.fromkeys(_BLOCK_EVENTS, "content"), "message_delta": "closing"},
    "closing": {"message_delta": "closing", "message_stop": "ended"},
}
_DELTAS = {
    "text_delta": ("text", "text"),
    "citations_delta": ("text", None),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("call", "partial_json"),
}
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}


class MessagesParser(ResponseParser):
    dialect = "messages"
    vendor = "anthropic"
    stops = {  # noqa: RUF012
        "end_turn": "end_turn",
        "stop_sequence": "end_turn",
        "tool_use": "tool_use",
        "max_tokens": "max_tokens",
        "model_context_window_exceeded": "max_tokens",
        "refusal": "refusal",
        **dict.fromkeys(("pause_turn", "server_timeout", "compaction"), "other"),
        "schema_enforcement_failed": "other",
    }

    def __init__(self, request: EndpointRequest) -> None:
        super().__init__(request)
        self._state = "new"
        self._open: dict[object, Draft] = {}

    def error_problem(self, body: Json) -> str | None:
        error = obj(body.get("error"))
        if (
            body.get("type") == "error"
            and string(error.get("type"))
            and string(error.get("message"))
        ):
            return None
        return 'the error is not `{"type": "error", "error": {"type": "...", "message": "..."}}`'

    def read_body(self, body: Json) -> None:
        self._message("the body", body, "body.shape")
        for block in objs(body.get("content")):
            draft = self._start(block)
            if draft.kind == "call":
                self.fields("a `tool_use`", block, rule="tools.arguments-type", input=dict)
            self._stop(draft)
        self._ending(body)

    def read_event(self, event: SSEEvent, data: Json) -> None:
        kind = string(data.get("type"))
        if not self.fields("an event", data, type=str):
            kind = event.event
        message = f"the event {kind} has the SSE name {event.event!r}"
        self.expect("stream.event-name", event.event == kind, message)
        if not any(kind in allowed for allowed in _NEXT.values()):
            return
        following = _NEXT[self._state].get(kind)
        self.expect("stream.order", following, f"{kind} comes while the message is {self._state}")
        self._state = following or ("content" if self._state == "new" else self._state)
        if kind == "message_start":
            self._message("`message_start`", obj(data.get("message")), "stream.message-start")
        elif kind == "message_delta":
            self.fields("`message_delta`", data, delta=dict)
            self.expect("blocks.lifecycle", not self._open, "the message ends inside a block")
            self.expect("usage.present", obj(data.get("usage")), "`message_delta` has no usage")
            self._usage(obj(data.get("usage")), output_tokens=int)
            self._ending(obj(data.get("delta")))
        elif kind == "message_stop":
            self.ended, self._state = True, "closing"
        else:
            self._block_event(kind, data)

    def read_done(self) -> None:
        # The SDKs skip an event without a name, so after the end it harms no client.
        self.expect(
            "stream.terminator", self.ended or self.error, "`[DONE]` replaces `message_stop`"
        )

    def end_stream(self) -> None:
        message = "the stream closes without `message_stop`"
        self.expect("stream.terminator", self.ended, message, fatal=self.raw_stop is None)

    def _message(self, what: str, message: Json, rule: str) -> None:
        wanted = {"id": str, "type": "message", "role": "assistant", "model": str, "content": list}
        self.fields(what, message, rule=rule, **wanted)
        self.id = string(message.get("id"))
        self.expect("usage.present", obj(message.get("usage")), f"{what} has no usage")
        self._usage(obj(message.get("usage")), input_tokens=int, output_tokens=int)

    def _usage(self, usage: Json, **required: object) -> None:
        if usage:
            wanted = {**dict.fromkeys(_COUNTS, (int, NULL)), **required}
            self.fields("the usage", usage, rule="usage.sums", **wanted)
            counts = {ours: usage[k] for k, ours in _COUNTS.items() if type(usage.get(k)) is int}
            self.usage = replace(self.usage or c.Usage(), **counts)

    def _ending(self, holder: Json) -> None:
        self.raw_stop = string(holder.get("stop_reason")) or self.raw_stop
        self.stop_sequence = holder.get("stop_sequence") or self.stop_sequence

    def _block_event(self, kind: str, data: Json) -> None:
        index = data.get("index") if self.fields(f"`{kind}`", data, index=int) else None
        draft = self._open.get(index)
        if kind == "content_block_start":
            message = f"a block starts at index {index}, where one was never stopped"
            if self.expect("blocks.lifecycle", not draft, message) and index is not None:
                message = f"block number {len(self.drafts) + 1} has index {index}"
                self.expect("blocks.index", index == len(self.drafts), message)
            self._open[index] = draft = self._start(block := obj(data.get("content_block")))
            if draft.kind == "call":
                self.fields("a `tool_use` start", block, rule="tools.start-input", input=dict)
            return
        self.expect("blocks.lifecycle", draft, f"{kind} comes for block {index}, which is not open")
        if draft and kind == "content_block_stop":
            self._stop(self._open.pop(index))
        elif draft and self.fields(f"`{kind}`", data, delta=dict):
            self._delta(draft, data["delta"])

    def _start(self, block: Json) -> Draft:
        self.fields("a block", block, type=str)
        draft = Draft("other")
        match block.get("type"):
            case "text" | "thinking" as kind:
                self.fields(f"a {kind} block", block, **{kind: str})
                self.grow(draft := Draft(kind), string(block.get(kind)))
                if kind == "thinking":
                    draft.vendor["signature"] = string(block.get("signature"))
            case "redacted_thinking":
                draft = Draft("thinking", vendor={"data": block.get("data")})
            case "tool_use":
                draft = Draft("call", id=string(block.get("id")), name=string(block.get("name")))
                draft.vendor["start"] = block.get("input")
        self.drafts.append(draft)
        return draft

    def _delta(self, draft: Draft, delta: Json) -> None:
        self.fields("a delta", delta, type=str)
        kind, key = _DELTAS.get(string(delta.get("type")), (draft.kind, None))
        message = f"`{delta.get('type')}` goes into a {draft.kind} block"
        if draft.kind == "other" or not self.expect(
            "blocks.delta-type", kind == draft.kind, message
        ):
            return
        rule = "tools.arguments-type" if kind == "call" else ""
        if key and self.fields("a delta", delta, rule=rule, **{key: str}):
            if key == "signature":
                draft.vendor["signature"] = delta[key]
            else:
                self.grow(draft, delta[key])

    def _stop(self, draft: Draft) -> None:
        # The input of the start stands only where no fragment came.
        if isinstance(start := draft.vendor.pop("start", None), dict) and not draft.text:
            draft.text = json.dumps(start)
        if "signature" in draft.vendor:
            self.expect(
                "thinking.signature", draft.vendor["signature"], "thinking has no signature"
            )
