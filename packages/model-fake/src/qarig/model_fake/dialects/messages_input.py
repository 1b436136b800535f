"""Reads a request of Anthropic Messages."""

from qarig.model_fake.datamodel import Block, Message, Request, Tool, opaque
from qarig.model_fake.dialects.dialect import json_text
from qarig.model_fake.dialects.fields import NUMBER, Fields, Types
from qarig.model_fake.generation.media import expect, read_media, remote
from qarig.model_fake.journal import Journal

_TYPES: Types = {
    "temperature": NUMBER,
    "top_p": NUMBER,
    "top_k": (int,),
    "metadata": (dict,),
    "service_tier": (str,),
}
_KINDS = {
    "system": ("text",),
    "result": ("text", "image", "document"),
    "user": ("text", "image", "document", "tool_result"),
    "assistant": ("text", "thinking", "tool_use"),
}
_LARGEST_IMAGE = (5 << 20) * 4 // 3 + 4
_SMALLEST_BUDGET = 1024


def _media(block: Fields, kind: str) -> Block:
    source = block.child("source", required=True)
    textual = ("text", "content") if kind == "document" else ()
    match source.choice("type", "base64", "url", "file", *textual):
        case "base64":
            data, place = source.need("data", str), source.place("data")
            if kind == "document":
                source.choice("media_type", "application/pdf")
            elif len(data) > _LARGEST_IMAGE:
                raise source.invalid("data", "image exceeds 5 MB maximum")
            return expect(kind, read_media(source.need("media_type", str), data, place), place)
        case "text":
            media_type = source.choice("media_type", "text/plain")
            return Block("document", source.need("data", str), name=media_type)
        case "content":
            text = "\n".join(b.text for b in _content(source, "content", "result"))
            return Block("document", text, name="text/plain")
    return remote(kind)


def _blocks(block: Fields, role: str) -> list[Block]:
    match kind := block.kind(*_KINDS[role]):
        case "text":
            text = block.need("text", str)
            if block.strict and not text and role != "result":
                raise block.invalid("text", "text content blocks must be non-empty")
            return [Block("text", text)]
        case "image" | "document":
            return [_media(block, kind)]
        case "thinking":
            signature = block.need("signature", str)
            return [Block("thinking", block.need("thinking", str), signature=signature)]
        case "tool_use":
            name, arguments = block.need("name", str), json_text(block.need("input", dict))
            return [Block("call", arguments, id=block.need("id", str), name=name)]
        case "tool_result":
            inner = _content(block, "content", "result") if block.raw("content") is not None else []
            text = "".join(part.text for part in inner if part.kind == "text")
            failed = bool(block.get("is_error", bool))
            result = Block("result", text, id=block.need("tool_use_id", str), is_error=failed)
            return [result, *(part for part in inner if part.kind != "text")]
    return [opaque(kind, block.data)]


def _content(holder: Fields, name: str, role: str) -> list[Block]:
    if type(text := holder.raw(name)) is str:
        return [Block("text", text)]
    found: list[Block] = []
    for block in holder.children(name, required=True):
        found += _blocks(block, role)
        if block.get("cache_control", dict) and found:
            found[-1].cache_mark = True
    return found


def _thinking(fields: Fields, request: Request) -> None:
    thinking = fields.child("thinking")
    kinds = ("enabled", "disabled", "adaptive", "between_tools")
    kind = thinking.choice("type", *kinds) if thinking.data else "disabled"
    if kind in ("enabled", "adaptive"):
        request.thinking = "hidden" if thinking.get("display", str) == "omitted" else "shown"
    if kind == "enabled" and fields.strict:
        budget = thinking.need("budget_tokens", int)
        if not _SMALLEST_BUDGET <= budget < (request.max_tokens or budget + 1):
            raise thinking.invalid("budget_tokens", "must be at least 1024, and below max_tokens")
        if request.tool_choice in ("required", "named"):
            raise fields.invalid("thinking", "may not be enabled when tool_choice forces tool use")


def _tools(fields: Fields, request: Request) -> None:
    for tool in fields.children("tools"):
        if tool.get("type", str) in (None, "custom"):
            schema, text = tool.need("input_schema", dict), tool.get("description", str) or ""
            marked = bool(tool.get("cache_control", dict))
            request.tools.append(Tool(tool.need("name", str), schema, text, marked))
        else:
            request.hosted_tools.append(tool.data)
    choice = fields.child("tool_choice")
    request.parallel_calls = not choice.get("disable_parallel_tool_use", bool)
    match choice.choice("type", "auto", "any", "tool", "none") if choice.data else "auto":
        case "tool":
            request.tool_choice, request.tool_names = "named", [choice.need("name", str)]
        case "any":
            request.tool_choice = "required"
        case "none":
            request.tool_choice = "none"


def parse(fields: Fields, journal: Journal) -> Request:
    fields.check(_TYPES)
    fields.within("temperature", 0, 1)
    fields.need("max_tokens", int)
    messages = []
    if fields.raw("system") is not None:
        messages.append(Message("system", _content(fields, "system", "system")))
    for index, message in enumerate(fields.children("messages", required=True)):
        # A system message may come in the middle of a conversation, but never opens it.
        later = ("system",) if index or not fields.strict else ()
        role = message.choice("role", "user", "assistant", *later)
        messages.append(Message(role, _content(message, "content", role)))  # type: ignore[arg-type]
    if fields.get("cache_control", dict) and messages and messages[-1].blocks:
        messages[-1].blocks[-1].cache_mark = True
    form = fields.child("output_config").child("format")
    form = form if form.data else fields.child("output_format")
    request = Request(
        "messages",
        fields.need("model", str),
        messages,
        bool(fields.get("stream", bool)),
        max_tokens=fields.count("max_tokens"),
        stop=fields.strings("stop_sequences"),
        output_schema=form.need("schema", dict) if form.data else None,
        body=fields.data,
    )
    _tools(fields, request)
    _thinking(fields, request)
    return request
