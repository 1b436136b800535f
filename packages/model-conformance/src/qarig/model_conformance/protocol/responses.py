"""Judges a reply of OpenAI Responses.

Invariants of a stream: `response.created` is first and a terminal event last; an item, then its
part, is added before its deltas and done after them; deltas, `done` events and the final response
all hold the same content.
"""

from dataclasses import dataclass, field

from qarig.core import SSEEvent
from qarig.core.sanitize import excerpt
from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.parser import Draft, ResponseParser, obj, objs, string
from qarig.model_conformance.protocol.reply_rules import openai_error_problem, read_openai_usage
from qarig.model_conformance.protocol.request import EndpointRequest, Json

_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
# Each family of content events: the kind of item, the index of its part, the field of its `done`.
_CONTENT = {
    "output_text": ("text", "content_index", "text"),
    "refusal": ("text", "content_index", "refusal"),
    "reasoning_text": ("thinking", "content_index", "text"),
    "reasoning_summary_text": ("thinking", "summary_index", "text"),
    "function_call_arguments": ("call", None, "arguments"),
}
_PARTS = {"content_part": "content_index", "reasoning_summary_part": "summary_index"}


@dataclass
class _Item:
    draft: Draft
    id: str
    done: bool = False
    parts: dict[object, str] = field(default_factory=dict)
    """The text that each part's deltas have brought."""
    arguments_done: bool = False


class ResponsesParser(ResponseParser):
    dialect = "responses"
    vendor = "openai"
    stops = {  # noqa: RUF012
        "completed": "end_turn",
        "max_output_tokens": "max_tokens",
        "content_filter": "refusal",
        **dict.fromkeys(("max_messages", "steered", "reasoning_deadline_exceeded"), "other"),
    }

    def __init__(self, request: EndpointRequest) -> None:
        super().__init__(request)
        self._items: list[_Item] = []
        self._sequence: int | None = None
        self._created = False
        self._refused = False

    @property
    def stop(self) -> c.StopReason | None:
        return "refusal" if self._refused else super().stop

    def error_problem(self, body: Json) -> str | None:
        flat = body.get("type") == "error" and self.request.stream and string(body.get("message"))
        return None if flat else openai_error_problem(body)

    def read_body(self, body: Json) -> None:
        wanted = {"id": str, "object": "response", "created_at": (int, float), "model": str}
        self.fields("the response", body, **wanted, output=list)
        self.id = self.id or string(body.get("id"))
        self.drafts = [self._draft(item) for item in objs(body.get("output"))]
        self.raw_stop = string(body.get("status")) or None
        if self.raw_stop == "incomplete":
            self.raw_stop = string(obj(body.get("incomplete_details")).get("reason")) or None
        if usage := obj(body.get("usage")):
            read_openai_usage(self, usage, "input_tokens", "output_tokens")

    def read_event(self, event: SSEEvent, data: Json) -> None:
        kind = data["type"] if self.fields("an event", data, type=str) else event.event
        message = f"the event {kind} has the SSE name {event.event!r}"
        self.expect("stream.event-name", event.event == kind, message)
        if self.fields(f"`{kind}`", data, rule="stream.sequence", sequence_number=int):
            previous, self._sequence = self._sequence, data["sequence_number"]
            rising = previous is None or data["sequence_number"] > previous
            self.expect("stream.sequence", rising, f"sequence {self._sequence} follows {previous}")
        if not kind.startswith("response."):
            return
        in_order = (kind == "response.created") != self._created
        self.expect("stream.order", in_order, f"{kind}: `response.created` must come once, first")
        self._created = True
        self.same_id(obj(data.get("response")).get("id"))
        family, _, step = kind.removeprefix("response.").partition(".")
        if kind in _TERMINAL:
            self._terminal(kind, obj(data.get("response")))
        elif family == "output_item":
            self._item_event(step, data)
        elif family in _PARTS or family in _CONTENT:
            self._content_event(family, step, data)

    def read_done(self) -> None:
        # Optional after the end, where the SDKs stop at it.
        self.expect(
            "stream.terminator",
            self.ended or self.error,
            "`[DONE]` comes before the end",
            fatal=True,
        )

    def end_stream(self) -> None:
        message = "the stream closes without a completed, incomplete or failed event"
        self.expect("stream.terminator", self.ended, message, fatal=True)

    def _draft(self, item: Json) -> Draft:
        self.fields("an item", item, type=str)
        if item.get("type") == "function_call":
            self.fields("a function call", item, rule="tools.arguments-type", arguments=str)
            name, call_id = string(item.get("name")), string(item.get("call_id"))
            return Draft("call", string(item.get("arguments")), call_id, name)
        parts = [*objs(item.get("summary")), *objs(item.get("content"))]
        self._refused |= any(part.get("refusal") for part in parts)
        text = "".join(string(part.get("text")) + string(part.get("refusal")) for part in parts)
        if item.get("type") == "reasoning":
            kept = {k: v for k, v in item.items() if k != "status" and v is not None}
            return Draft("thinking", text, vendor=kept)
        if item.get("type") != "message":
            return Draft("other")
        self.fields("a message", item, id=str, role="assistant", content=list)
        for part in (part for part in parts if part.get("type") != "refusal"):
            self.fields("a message's part", part, type="output_text", text=str)
        return Draft("text", text)

    def _find(self, data: Json, item_id: str) -> _Item | None:
        index = data.get("output_index")
        if self.fields(f"`{data.get('type')}`", data, rule="items.index", output_index=int):
            assert isinstance(index, int)
            if 0 <= index < len(self._items) and not self.broke("items.index"):
                return self._items[index]
        by_id = next((item for item in self._items if item_id and item.id == item_id), None)
        if by_id and index is not None:
            self.expect("items.index", False, f"an event of item {item_id} has index {index}")
        return by_id or next((i for i in reversed(self._items) if not i.done), None)

    def _item_event(self, step: str, data: Json) -> None:
        body = obj(data.get("item"))
        draft, item_id = self._draft(body), string(body.get("id"))
        if step == "added":
            index, count = data.get("output_index"), len(self._items)
            message = f"item number {count + 1} is added with output_index {index}"
            self.expect("items.index", index == count, message)
            self.expect("items.id", item_id, f"a {body.get('type')} item is added without an id")
            if draft.kind == "call":
                self.expect("tools.name", draft.name, "a call opens without its name")
                self.expect("tools.id", draft.id, "a call opens without its `call_id`")
            self._items.append(_Item(draft, item_id))
            self.drafts.append(draft)
            return
        item = self._find(data, item_id)
        if not self.expect(
            "items.lifecycle", item and not item.done, "an item is done, but not open"
        ):
            return
        assert item
        self.expect("items.id", item_id == item.id, f"item {item.id} is done as {item_id}")
        if draft.kind == "call":
            message = "`response.function_call_arguments.done` never comes"
            finished = item.arguments_done or body.get("status") == "incomplete"
            self.expect("tools.arguments-done", finished, message)
        if item.parts or draft.kind == "text":
            self._agree("`output_item.done`", draft.text, "its deltas", item.draft.text)
        item.draft, item.done = draft, True

    def _content_event(self, family: str, step: str, data: Json) -> None:
        what, item_id = f"`{family}.{step}`", string(data.get("item_id"))
        kind, index_name, done_field = _CONTENT.get(family) or (None, _PARTS[family], "")
        item = self._find(data, item_id)
        if not self.expect("items.lifecycle", item and not item.done, f"{what} has no open item"):
            return
        assert item
        if item.id:
            self.expect(
                "items.id", item_id == item.id, f"{what} names {item_id!r}, not {item.id!r}"
            )
        if index_name:
            self.fields(what, data, rule="items.index", **{index_name: int})
        part = (index_name, str(data.get(index_name or "") or 0))
        if kind is None:
            if step == "added":
                item.parts[part] = ""
            return
        # Reasoning text is the one kind that servers stream without announcing a part.
        announced = part in item.parts or family in ("function_call_arguments", "reasoning_text")
        self.expect("items.lifecycle", announced, f"{what} comes for a part that was never added")
        self.expect(
            "items.lifecycle", kind == item.draft.kind, f"{what} is in a {item.draft.kind} item"
        )
        rule = "tools.arguments-type" if kind == "call" else ""
        if step == "delta" and self.fields(what, data, rule=rule, delta=str):
            item.parts[part] = item.parts.get(part, "") + data["delta"]
            self.grow(item.draft, data["delta"])
        elif step == "done" and self.fields(what, data, rule=rule, **{done_field: str}):
            item.arguments_done = True
            if part in item.parts:
                self._agree(what, data[done_field], "its deltas", item.parts[part])

    def _agree(self, what: str, text: str, other: str, expected: str) -> None:
        # With neither index nor id, which item an event belongs to is only our guess.
        guessed = self.broke("items.index") and self.broke("items.id")
        if not guessed and not self.invalidated("text", "calls"):
            message = (
                f"{what} holds {excerpt(text, 120)!r}, but {other} gave {excerpt(expected, 120)!r}"
            )
            self.expect("items.final", text == expected, message)

    def _terminal(self, kind: str, response: Json) -> None:
        self.ended = True
        if kind == "response.failed":
            return self.take_error({"error": response.get("error")})
        self.read_body(response)
        message = f"`{kind}` holds a response whose status is {response.get('status')!r}"
        self.expect("finish.present", kind == f"response.{response.get('status')}", message)
        if kind == "response.completed":
            self.expect(
                "items.lifecycle", all(i.done for i in self._items), "an item is never done"
            )
        if self.broke("items.lifecycle"):
            return None
        streamed = [item for item in self._items if item.done]
        if kind == "response.completed":
            message = f"items: {len(streamed)} streamed, but {len(self.drafts)} in the response"
            self.expect("items.final", len(streamed) == len(self.drafts), message)
        for item, draft, body in zip(
            streamed, self.drafts, objs(response.get("output")), strict=False
        ):
            self._agree("the final item", draft.text, "`output_item.done`", item.draft.text)
            same = (draft.id, string(body.get("id"))) == (item.draft.id, item.id)
            self.expect("items.id", same, f"item {item.id} has another id in the final response")
        return None
