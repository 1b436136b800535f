"""Writes a request in one dialect, piece by piece, and notes what must arrive of each piece."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from qarig.model_conformance.grammar.expected import (
    EVERY_UPSTREAM,
    Expected,
    Kind,
    Marker,
    Meaning,
    OfferedTool,
    Place,
    Setting,
)
from qarig.model_conformance.media import COLOURS, pdf_base64, solid_image_base64
from qarig.model_conformance.protocol.request import Json, present

Side = Literal["user", "assistant"]
PADDING = " The tide goes out, and the tide comes in." * 2
"""Follows each marker, so that the token count shows whether it reached the model."""
SHORT_LIMIT = 16
_LETTERS = bytes(b"bcdfghjklmnpqrstvwxz"[byte % 20] for byte in range(256))
_UNSIGNED = "skip_thought_signature_validator"
"""Google's word for a call that none of its models made."""


class Thought(NamedTuple):
    """Thinking that the target takes back, since it or its upstream signed it."""

    text: str
    signature: str
    id: str = "rs_1"


class NoThoughtError(Exception):
    """A feature replays thinking, and the builder was given none."""


@dataclass
class Call:
    name: str
    id: str
    word: str
    wire: Json


@dataclass
class RequestBuilder:
    """Features may write in any order: plain turns are put between theirs where needed."""

    dialect: str
    salt: str
    left_out: Collection[str] = ()
    """The words of markers whose padding or media is not sent."""
    thoughts: Mapping[bool, Thought] = field(default_factory=dict)
    """By whether the text is hidden."""
    expected: Expected = field(default_factory=Expected)
    system: list[str | Json] = field(default_factory=list)
    """Text for the dialect's usual place, or whole entries."""
    turns: list[tuple[Side, Json]] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    options: Json = field(default_factory=dict)
    """Top-level keys. For Gemini, `config` has those of `generationConfig`."""
    config: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    query: str = ""
    limit: int = SHORT_LIMIT
    limit_field: str = "max_tokens"
    stream: bool = False
    ending: Literal["any", "question", "prefill"] = "any"
    words: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    def by_dialect(self, **choices: Any) -> Any:
        return choices.get(self.dialect, choices.get("other"))

    def word(self) -> str:
        seed = f"{self.salt} {len(self.words)}".encode()
        digest = hashlib.blake2s(seed, digest_size=7).digest()
        self.words.append("q" + digest.translate(_LETTERS).decode())
        return self.words[-1]

    def text(self, place: Place, tail: str = "", **marker: Any) -> str:
        word, padded = self.word(), marker.get("counted", True)
        text = word + PADDING * (padded and word not in self.left_out) + tail
        self.expected.markers.append(Marker(word, text, place, **marker))
        return text

    def keep(self, key: str, value: object, *, beside: str = "", upstreams: str = "") -> Json:
        """A key that must arrive, by default only in this dialect. `a|b` also allows the name b."""
        keys, word = tuple(key.split("|")), beside.partition(" ")[0]
        self.expected.settings.append(Setting(keys, value, upstreams or self.dialect, word))
        return {keys[0]: value}

    def means(self, attribute: str, *values: object, upstreams: str = EVERY_UPSTREAM) -> None:
        self.expected.meanings.append(Meaning(attribute, values, upstreams))

    def part(self, text: str, role: str = "user") -> Json:
        said = "output_text" if role == "assistant" else "input_text"
        kind = self.by_dialect(responses=said, gemini=None, other="text")
        return present(type=kind, text=text)

    def message(self, role: str, content: str | list[Json], **more: Any) -> Json:
        if self.dialect == "responses" and role == "assistant":
            # As the API gives it. Some servers refuse the short form, which is a feature apart.
            more["type"] = "message"
        if self.dialect != "gemini":
            return {"role": role, "content": content, **more}
        parts = [self.part(content)] if isinstance(content, str) else content
        return {"role": "model" if role == "assistant" else role, "parts": parts}

    def add(self, side: Side, *entries: Json) -> None:
        """One turn, after one of the other side."""
        last = self.turns[-1][0] if self.turns else "assistant"
        if last == side:
            self._plain_turn("assistant" if side == "user" else "user")
        self.turns += [(side, entry) for entry in entries]

    def say(self, side: Side, content: str | list[Json], **more: Any) -> None:
        self.add(side, self.message(side, content, **more))

    def _plain_turn(self, side: Side) -> None:
        self.turns.append((side, self.message(side, self.text(side, " Say OK.", counted=False))))

    def media(self, kind: Kind, place: Place = "user", media_type: str = "") -> list[Json]:
        """One part, or none if it is left out."""
        word = self.word()
        if kind == "image":
            word, media_type = list(COLOURS)[self._counts[kind]], media_type or "image/png"
            self._counts[kind] += 1
            data = solid_image_base64(word, media_type)
        elif kind == "PDF":
            word, media_type, data = word.upper(), "application/pdf", pdf_base64(word.upper())
        else:
            media_type, data = "text/plain", base64.b64encode((word + PADDING).encode()).decode()
        if word in self.left_out:
            return []
        source = {"type": "base64", "media_type": media_type, "data": data}
        if kind == "text document" and self.dialect in ("chat", "messages"):
            source |= {"type": "text", "data": (data := word + PADDING)}
        self.expected.markers.append(Marker(word, data, place, kind))
        url, image = f"data:{media_type};base64,{data}", kind == "image"
        file = {"filename": "notes.pdf" if kind == "PDF" else "notes.txt", "file_data": url}
        # Chat takes no text file, so clients put its text in a part.
        chat_file = (
            {"type": "file", "file": file} if kind == "PDF" else self.part(f"notes.txt:\n{data}")
        )
        part = self.by_dialect(
            chat={"type": "image_url", "image_url": {"url": url}} if image else chat_file,
            responses={"type": "input_image", "image_url": url, "detail": "auto"}
            if image
            else {"type": "input_file", **file},
            messages={"type": "image" if image else "document", "source": source},
            gemini={"inlineData": {"mimeType": media_type, "data": data}},
        )
        return [part]

    def schema(self, **properties: Any) -> Json:
        """An object whose first property is required."""
        properties = properties or {"query": {"type": "string"}}
        return {"type": "object", "properties": properties, "required": [next(iter(properties))]}

    def function(self, schema: Json | None, *, name: str = "", described: bool = True) -> Json:
        """A function's definition, for a place that the caller chooses."""
        name, text = name or f"find_{self.word()}", self.text("tool") if described else ""
        self.expected.tools.append(OfferedTool(name, text, schema))
        key = self.by_dialect(
            messages="input_schema", gemini="parametersJsonSchema", other="parameters"
        )
        kind = "function" if self.dialect == "responses" else None
        return present(type=kind, name=name, description=text or None, **{key: schema})

    def offer(self, schema: Json | None, **options: Any) -> Json:
        """Offer a function. Its definition is returned, and may still be changed."""
        function = self.function(schema, **options)
        wrapped = {"type": "function", "function": function}
        self.tools.append(wrapped if self.dialect == "chat" else function)
        return function

    def call(self, name: str = "", arguments: Json | None = None) -> Call:
        """An earlier call, by default of a new tool."""
        name, word = name or self.offer(self.schema(), described=False)["name"], ""
        if arguments is None:
            arguments = {"query": self.text("call")}
            word = self.words[-1]
        self.expected.calls.append((name, arguments))
        call_id = self.by_dialect(messages="toolu_", other="call_") + self.word()
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        wire = self.by_dialect(
            chat={"id": call_id, "type": "function", "function": function},
            responses={"type": "function_call", "call_id": call_id, **function},
            messages={"type": "tool_use", "id": call_id, "name": name, "input": arguments},
            gemini={
                "functionCall": {"id": call_id, "name": name, "args": arguments},
                "thoughtSignature": _UNSIGNED,
            },
        )
        return Call(name, call_id, word, wire)

    def result(self, call: Call, content: object = None) -> Json:
        content = self.text("result", answers=call.word) if content is None else content
        response = {"id": call.id, "name": call.name, "response": {"output": content}}
        result: Json = self.by_dialect(
            chat={"role": "tool", "tool_call_id": call.id, "content": content},
            responses={"type": "function_call_output", "call_id": call.id, "output": content},
            messages={"type": "tool_result", "tool_use_id": call.id, "content": content},
            gemini={"functionResponse": response},
        )
        return result

    def step(self, calls: list[Call], results: list[Json], *before: Json) -> Json:
        """The assistant's calls, after the parts or items `before`, and then their results.

        Returns the entry that holds the last call.
        """
        said = [*before, *(call.wire for call in calls)]
        if self.dialect == "chat":
            content = before[0]["text"] if before else None
            said = [
                {"role": "assistant", "content": content, "tool_calls": [c.wire for c in calls]}
            ]
        elif self.dialect != "responses":
            said, results = [self.message("assistant", said)], [self.message("user", results)]
        self.add("assistant", *said)
        self.add("user", *results)
        return said[-1]

    def thought(self, *, hidden: bool = False) -> Json:
        if hidden not in self.thoughts:
            raise NoThoughtError
        text, signature, item_id = self.thoughts[hidden]
        if text:
            marker = Marker(text, text, "thinking", counted=False, native=True)
            self.expected.markers.append(marker)
        if self.dialect == "messages":
            return {"type": "thinking", "thinking": text, **self.keep("signature", signature)}
        summary = [{"type": "summary_text", "text": text}] if text else []
        encrypted = self.keep("encrypted_content", signature)
        return {"type": "reasoning", "id": item_id, "summary": summary, "content": None} | encrypted

    def finish(self, model: str) -> Json:
        """The body. Call it once."""
        if self.ending == "prefill":
            self.say("assistant", self.text("assistant"))
        elif self.ending == "question" or not self.turns or self.turns[-1][0] == "assistant":
            self.say("user", self.text("user", " Say OK.", counted=False))
        turns, system = [entry for _, entry in self.turns], list(self.system)
        head: Json = {"model": model, "stream": self.stream}
        if self.dialect == "gemini":
            parts = [self.part(s) if isinstance(s, str) else s for s in system]
            head = present(systemInstruction=present(parts=parts), contents=turns)
            head["generationConfig"] = {"maxOutputTokens": self.limit, **self.config}
            self.tools = self.tools and [{"functionDeclarations": self.tools}]
        elif self.dialect == "messages":
            parts = [self.part(s) if isinstance(s, str) else s for s in system]
            plain = len(system) == 1 and isinstance(system[0], str)
            head |= present(system=system[0] if plain else parts, messages=turns)
            head["max_tokens"] = self.limit
        else:
            if self.dialect == "responses" and system and isinstance(system[0], str):
                head["instructions"] = system.pop(0)
            turns[:0] = [self.message("system", s) if isinstance(s, str) else s for s in system]
            head |= self.by_dialect(
                chat={"messages": turns, self.limit_field: self.limit},
                responses={"input": turns, "max_output_tokens": self.limit},
            )
        self._place_markers()
        return head | self.options | present(tools=self.tools + self.options.get("tools", []))

    def _place_markers(self) -> None:
        """A turn is a run of entries of one side, and the system text is turn 0."""
        texts, last = [json.dumps(self.system)], ""
        for side, entry in self.turns:
            texts += [""] * (side != last)
            texts[-1], last = texts[-1] + json.dumps(entry), side
        for marker in self.expected.markers:
            needle = marker.word if marker.kind == "text" else marker.sent
            for turn, text in enumerate(texts):
                if (offset := text.find(needle)) >= 0:
                    marker.turn, marker.offset = turn, offset
