"""Judges a reply of Gemini's generateContent.

Invariants of a stream: each event is a whole response with new parts; usage is cumulative;
`finishReason` comes with or after the last content; nothing but the closed connection ends it.
"""

import json

from qarig.core import SSEEvent
from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.parser import (
    NULL,
    Draft,
    ResponseParser,
    number,
    obj,
    objs,
    string,
)
from qarig.model_conformance.protocol.request import Json, present

_BLOCKED = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY MODEL_ARMOR "
    "IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION ESCALATION PUP_LIMITED_DISABLED"
)
_OTHER = (
    "OTHER MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MALFORMED_RESPONSE "
    "MISSING_THOUGHT_SIGNATURE IMAGE_OTHER NO_IMAGE CONTINUATION FINISH_REASON_UNSPECIFIED"
)
_COUNTS = ("prompt", "candidates", "thoughts", "cachedContent", "toolUsePrompt", "total")


class GeminiParser(ResponseParser):
    dialect = "gemini"
    vendor = "google"
    stops = {  # noqa: RUF012
        "STOP": "end_turn",
        "MAX_TOKENS": "max_tokens",
        **dict.fromkeys(_BLOCKED.split(), "refusal"),
        **dict.fromkeys(_OTHER.split(), "other"),
    }

    def error_problem(self, body: Json) -> str | None:
        error = obj(body.get("error"))
        if (
            number(error.get("code"))
            and string(error.get("status"))
            and string(error.get("message"))
        ):
            return None
        return 'the error is not `{"error": {"code": 400, "message": "...", "status": "..."}}`'

    def read_body(self, body: Json) -> None:
        self.id = string(body.get("responseId"))
        self._response(body)
        self._close()

    def read_event(self, event: SSEEvent, data: Json) -> None:
        self.same_id(data.get("responseId"))
        self._response(data)

    def end_stream(self) -> None:
        self.exercised.add("stream.terminator")
        self.ended = self.raw_stop is not None
        self._close()

    def _response(self, data: Json) -> None:
        if obj(data.get("promptFeedback")).get("blockReason"):
            self.raw_stop = "SAFETY"
        elif not (self.request.stream and "usageMetadata" in data and "candidates" not in data):
            self.fields("a response", data, candidates=list)
        for candidate in objs(data.get("candidates"))[:1]:
            self.fields("a candidate", candidate, content=(dict, NULL), finishReason=(str, NULL))
            content = obj(candidate.get("content"))
            if content.get("parts") is not None:
                self.fields("a candidate's content", content, parts=list, role="model")
            parts = objs(content.get("parts"))
            if self.request.stream and (self.raw_stop or candidate.get("finishReason")):
                more = any(part.get("text") or part.get("functionCall") for part in parts)
                message = "content comes after a `finishReason`"
                self.expect("finish.once", not (self.raw_stop and more), message)
            for part in parts:
                self._part(part)
            self.raw_stop = string(candidate.get("finishReason")) or self.raw_stop
        # Vertex sends usage without counts on all but the last chunk.
        if any(name.endswith("TokenCount") for name in obj(data.get("usageMetadata"))):
            self._usage(data["usageMetadata"])

    def _part(self, part: Json) -> None:
        self.fields("a part", part, text=(str, NULL), functionCall=(dict, NULL))
        signature = string(part.get("thoughtSignature"))
        if call := obj(part.get("functionCall")):
            self.fields("a function call", call, rule="tools.arguments-type", args=(dict, NULL))
            arguments, call_id = json.dumps(obj(call.get("args"))), string(call.get("id"))
            draft = Draft("call", arguments, call_id, string(call.get("name")))
            draft.vendor |= present(id=call_id or None)
            self.drafts.append(draft)
        elif part.get("text") or signature:
            draft = self.append(
                "thinking" if part.get("thought") else "text", string(part.get("text"))
            )
        if signature:
            draft.vendor["signature"] = signature

    def _usage(self, usage: Json) -> None:
        names = [f"{name}TokenCount" for name in _COUNTS]
        self.fields("the usage", usage, rule="usage.sums", **dict.fromkeys(names, (int, NULL)))
        prompt, written, thoughts, cached, tools, total = (number(usage.get(n)) for n in names)
        message = f"`totalTokenCount` is {total}, not {prompt} + {written} + {thoughts} + {tools}"
        self.expect("usage.sums", total == prompt + written + thoughts + tools, message)
        self.reasoning_tokens = thoughts
        self.usage = c.Usage(
            input_tokens=prompt - cached, output_tokens=written + thoughts, cache_read_tokens=cached
        )

    def _close(self) -> None:
        if self.calls and self.request.thinking_effort and (self.thoughts or self.reasoning_tokens):
            # Gemini 2.5 signs the first part, whatever it is; later models sign the first call.
            signed = any("signature" in draft.vendor for draft in self.drafts)
            message = "the model thought, but its `functionCall` has no `thoughtSignature`"
            self.expect("thinking.signature", signed, message)
