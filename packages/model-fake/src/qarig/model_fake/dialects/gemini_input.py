"""Reads a request of Gemini. The route supplies `model` and `stream`."""

import re
from functools import cache
from typing import Any

from qarig.model_fake.datamodel import ApiError, Block, Message, Request, Tool, opaque
from qarig.model_fake.dialects.dialect import json_text
from qarig.model_fake.dialects.fields import NUMBER, Fields, Types
from qarig.model_fake.generation.media import read_media, remote
from qarig.model_fake.journal import Journal

_CONFIG_TYPES: Types = {"temperature": NUMBER, "topP": NUMBER, "topK": NUMBER, "seed": (int,)}
_NOT_DATA = {
    *("thought", "thought_signature", "video_metadata", "media_resolution", "part_metadata"),
    *("text", "inline_data", "file_data", "function_call", "function_response"),
    *("type", "image_url", "source"),  # another vendor's shape
}


@cache
def _snake(name: str) -> str:
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", name)


class _ProtoFields(Fields):
    """Protobuf's JSON takes either spelling of a name, and one object for a list of them."""

    __slots__ = ()

    def raw(self, name: str) -> Any:
        return self.data.get(name, self.data.get(_snake(name)))

    def children(self, name: str, *, required: bool = False) -> list[Fields]:
        if isinstance(self.raw(name), dict):
            return [self.child(name)]
        return super().children(name, required=required)


def _json_schema(schema: Any) -> Any:
    """Google's SDK spells a `Schema`'s keywords in snake case. Property names stay as they are."""
    if isinstance(schema, list):
        return [_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {}
    for key, value in schema.items():
        if key == "properties" and isinstance(value, dict):
            converted[key] = {name: _json_schema(inner) for name, inner in value.items()}
        else:
            converted[re.sub(r"_([a-z])", lambda m: m[1].upper(), key)] = _json_schema(value)
    return converted


def _schema(holder: Fields, name: str) -> dict[str, Any] | None:
    stem = name.removesuffix("Schema")
    return holder.get(f"{stem}JsonSchema", dict) or _json_schema(holder.get(name, dict))


def _part(part: Fields) -> Block:
    if (text := part.get("text", str)) is not None:
        block = Block("thinking" if part.get("thought", bool) else "text", text)
    elif (media := part.child("inlineData")).data:
        block = read_media(media.need("mimeType", str), media.need("data", str), media.path)
    elif (file := part.child("fileData")).data:
        block = remote((file.get("mimeType", str) or "").partition("/")[0])
    elif (call := part.child("functionCall")).data:
        arguments, name = json_text(call.get("args", dict) or {}), call.need("name", str)
        block = Block("call", arguments, id=call.get("id", str) or "", name=name)
    elif (result := part.child("functionResponse")).data:
        output, name = json_text(result.need("response", dict)), result.need("name", str)
        block = Block("result", output, id=result.get("id", str) or "", name=name)
    elif kind := min({_snake(key) for key in part.data} - _NOT_DATA, default=None):
        block = opaque(kind, part.data)
    elif part.raw("thoughtSignature") or not part.strict:
        block = Block("thinking")
    else:
        raise ApiError(f"{part.path}: required oneof field 'data' must have one initialized field")
    block.signature = part.get("thoughtSignature", str) or ""
    return block


def _message(content: Fields) -> Message:
    loose = () if content.strict else ("assistant", "system", "tool")
    role = content.choice("role", "user", "model", "function", *loose, default="user")
    blocks = [
        _part(each)
        for part in content.children("parts", required=True)
        for each in (part, *part.child("functionResponse").children("parts"))
    ]
    if content.strict and not blocks:
        raise content.invalid("parts", "must not be empty")
    return Message("assistant" if role in ("model", "assistant") else "user", blocks)


def _tools(fields: Fields, request: Request) -> None:
    for group in fields.children("tools"):
        if {_snake(key) for key in group.data} - {"function_declarations"}:
            request.hosted_tools.append(group.data)
        for tool in group.children("functionDeclarations"):
            schema, text = _schema(tool, "parameters") or {}, tool.get("description", str) or ""
            request.tools.append(Tool(tool.need("name", str), schema, text))
    config = fields.child("toolConfig").child("functionCallingConfig")
    request.tool_names = config.strings("allowedFunctionNames")
    mode = (config.get("mode", str) or "AUTO").upper()
    if mode == "ANY":
        request.tool_choice = "named" if len(request.tool_names) == 1 else "required"
    elif mode == "NONE":
        request.tool_choice = "none"
    elif mode not in ("AUTO", "VALIDATED", "MODE_UNSPECIFIED"):
        raise config.invalid("mode", f"unknown mode {mode!r}")


def parse(outer: Fields, journal: Journal) -> Request:
    fields = _ProtoFields(outer.data, "", outer.strict)
    wrapped = fields.child("generateContentRequest")
    fields = wrapped if wrapped.data else fields  # type: ignore[assignment]
    fields.children("safetySettings")
    messages = [_message(content) for content in fields.children("contents", required=True)]
    if parts := fields.child("systemInstruction").children("parts"):
        messages.insert(0, Message("system", [_part(part) for part in parts]))
    config = fields.child("generationConfig")
    config.check(_CONFIG_TYPES)
    config.within("temperature", 0, 2)
    request = Request(
        "gemini",
        outer.need("model", str),
        messages,
        bool(outer.raw("stream")),
        max_tokens=config.count("maxOutputTokens"),
        stop=config.strings("stopSequences"),
        body=outer.data,
    )
    if config.get("responseMimeType", str) == "application/json":
        request.output_schema = _schema(config, "responseSchema") or {}
    thinking = config.child("thinkingConfig")
    if thinking.data and thinking.get("thinkingBudget", int) != 0:
        request.thinking = "shown" if thinking.get("includeThoughts", bool) else "hidden"
    _tools(fields, request)
    return request
