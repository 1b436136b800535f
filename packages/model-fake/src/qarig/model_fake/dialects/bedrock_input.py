"""Reads a request of Bedrock's Converse. The route supplies `model` and `stream`."""

import re

from qarig.model_fake.datamodel import Block, Message, Request, Tool, opaque
from qarig.model_fake.dialects.dialect import json_object, json_text
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.media import read_media, remote
from qarig.model_fake.journal import Journal

_DOCUMENT_TYPES = {"pdf": "application/pdf", **dict.fromkeys(("txt", "md", "csv"), "text/plain")}
_CALL_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)


def _media(block: Fields, kind: str) -> Block:
    media = block.child(kind)
    form, source = media.need("format", str), media.child("source", required=True)
    media_type = f"image/{form}" if kind == "image" else _DOCUMENT_TYPES.get(form)
    if (data := source.get("bytes", str)) is None or not media_type:
        return remote(kind)
    return read_media(media_type, data, source.place("bytes"))


def _call_id(holder: Fields) -> str:
    if not _CALL_ID.fullmatch(call_id := holder.need("toolUseId", str)) and holder.strict:
        raise holder.invalid("toolUseId", f"must match {_CALL_ID.pattern}")
    return call_id


def _blocks(block: Fields, *, in_result: bool = False) -> list[Block]:
    if len(block.data) != 1:
        raise block.invalid("", "a content block has exactly one key")
    match kind := next(iter(block.data)):
        case "text":
            text = block.need("text", str)
            if block.strict and not text.strip() and not in_result:
                raise block.invalid("text", "The text field in the ContentBlock object is blank")
            return [Block("text", text)]
        case "json":
            return [Block("text", json_text(block.raw("json")))]
        case "image" | "document":
            return [_media(block, kind)]
        case "toolUse":
            call = block.child(kind)
            arguments = json_text(call.need("input", dict))
            return [Block("call", arguments, id=_call_id(call), name=call.need("name", str))]
        case "toolResult":
            result = block.child(kind)
            parts = result.children("content", required=True)
            inner = [found for part in parts for found in _blocks(part, in_result=True)]
            text = "".join(part.text for part in inner if part.kind == "text")
            failed = result.get("status", str) == "error"
            first = Block("result", text, id=_call_id(result), is_error=failed)
            return [first, *(part for part in inner if part.kind != "text")]
        case "reasoningContent" if (thought := block.child(kind).child("reasoningText")).data:
            signature = thought.get("signature", str) or ""
            return [Block("thinking", thought.need("text", str), signature=signature)]
    return [opaque(kind, block.data)]


def _content(holder: Fields, name: str) -> list[Block]:
    found: list[Block] = []
    for block in holder.children(name, required=name == "content"):
        if "cachePoint" not in block.data:
            found += _blocks(block)
        elif found:
            found[-1].cache_mark = True
    return found


def _tools(config: Fields, request: Request) -> None:
    for entry in config.children("tools", required=bool(config.data)):
        if (tool := entry.child("toolSpec")).data:
            schema = tool.child("inputSchema", required=True).need("json", dict)
            text = tool.get("description", str) or ""
            request.tools.append(Tool(tool.need("name", str), schema, text))
        elif "cachePoint" in entry.data and request.tools:
            request.tools[-1].cache_mark = True
        else:
            request.hosted_tools.append(entry.data)
    choice = config.child("toolChoice")
    if "tool" in choice.data:
        request.tool_choice, request.tool_names = "named", [choice.child("tool").need("name", str)]
    elif "any" in choice.data:
        request.tool_choice = "required"


def parse(fields: Fields, journal: Journal) -> Request:
    messages = [
        Message(message.choice("role", "user", "assistant"), _content(message, "content"))  # type: ignore[arg-type]
        for message in fields.children("messages", required=True)
    ]
    if fields.strict and messages and messages[0].role != "user":
        raise fields.invalid("messages", "A conversation must start with a user message")
    uses_tools = any(block.kind in ("call", "result") for m in messages for block in m.blocks)
    if fields.strict and uses_tools and not fields.raw("toolConfig"):
        raise fields.invalid("toolConfig", "must be defined when using toolUse and toolResult")
    if system := _content(fields, "system"):
        messages.insert(0, Message("system", system))
    config = fields.child("inferenceConfig")
    config.within("temperature", 0, 1)
    request = Request(
        "bedrock",
        fields.need("model", str),
        messages,
        bool(fields.raw("stream")),
        max_tokens=config.count("maxTokens"),
        stop=config.strings("stopSequences"),
        body=fields.data,
    )
    _tools(fields.child("toolConfig"), request)
    extra = fields.child("additionalModelRequestFields")
    if extra.child("thinking").get("type", str) in ("enabled", "adaptive"):
        request.thinking = "shown"
    form = fields.child("outputConfig").child("textFormat").child("structure").child("jsonSchema")
    if form.data:
        request.output_schema = json_object(form.need("schema", str)) or {}
    return request
