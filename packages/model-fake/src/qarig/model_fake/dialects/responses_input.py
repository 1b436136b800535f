"""Reads a request of OpenAI Responses."""

from qarig.model_fake.datamodel import Answer, ApiError, Block, Message, Request
from qarig.model_fake.dialects import openai
from qarig.model_fake.dialects.fields import Fields, Types
from qarig.model_fake.generation.media import read_url, remote
from qarig.model_fake.journal import Exchange, Journal

_TYPES: Types = {
    **openai.SHARED_TYPES,
    "truncation": (str,),
    "background": (bool,),
    "max_tool_calls": (int,),
}


def _part(part: Fields, role: str) -> Block:
    said = ("output_text", "refusal") if role == "assistant" else ("input_text",)
    media = () if role == "assistant" else ("input_image", "input_file")
    loose = () if part.strict else ("text", "input_text", "output_text")
    kind = part.choice("type", *said, *media, *loose)
    if kind == "input_image":
        if part.get("file_id", str):
            return remote("image")
        return read_url(part.need("image_url", str), "image", part.place("image_url"))
    if kind == "input_file":
        return openai.read_file(part)
    return Block("text", part.need("refusal" if kind == "refusal" else "text", str))


def _content(item: Fields, name: str, role: str) -> list[Block]:
    if type(text := item.raw(name)) is str:
        return [Block("text", text)]
    return [_part(part, role) for part in item.children(name, required=True)]


def _stored(journal: Journal, wire_id: str, place: str) -> tuple[Exchange, Answer]:
    """The journal doubles as the store of responses. Ids are `<prefix>_<answer>[_<index>]`."""
    found = journal.answered([*wire_id.split("_"), ""][1])
    if not found or not found.answer or found.request.body.get("store") is False:
        raise ApiError(f"{place}: nothing is stored under the id {wire_id!r}", param=place)
    return found, found.answer


def _item(item: Fields, journal: Journal) -> Message | None:
    match item.get("type", str) or ("message" if "role" in item.data else "item_reference"):
        case "message":
            role = item.choice("role", "user", "assistant", "system", "developer")
            blocks = _content(item, "content", role)
            return Message("system" if role == "developer" else role, blocks)  # type: ignore[arg-type]
        case "function_call":
            name, arguments = item.need("name", str), item.need("arguments", str)
            call = Block("call", arguments, id=item.need("call_id", str), name=name)
            return Message("assistant", [call])
        case "function_call_output":
            blocks = _content(item, "output", "user")
            text = "".join(block.text for block in blocks if block.kind == "text")
            result = Block("result", text, id=item.need("call_id", str))
            return Message("user", [result, *(b for b in blocks if b.kind != "text")])
        case "reasoning":
            text = "".join(p.need("text", str) for p in item.children("summary", required=True))
            signature = item.get("encrypted_content", str) or ""
            return Message("assistant", [Block("thinking", text, signature=signature)])
        case "item_reference":
            wire_id = item.need("id", str)
            blocks = _stored(journal, wire_id, item.place("id"))[1].blocks
            index = wire_id.rpartition("_")[2]
            return Message("assistant", [b for i, b in enumerate(blocks) if str(i) == index])
        case other if item.strict and not other.endswith(("_call", "_output", "compaction")):
            raise item.invalid("type", f"unknown kind of item {other!r}")
    return None


def _history(fields: Fields, journal: Journal) -> list[Message]:
    messages = []
    if instructions := fields.get("instructions", str):
        messages.append(Message("system", [Block("text", instructions)]))
    if previous := fields.get("previous_response_id", str):
        exchange, answer = _stored(journal, previous, "previous_response_id")
        # Instructions are not carried over.
        carried = exchange.request.messages[bool(exchange.request.body.get("instructions")) :]
        messages += [*carried, Message("assistant", answer.blocks)]
    if type(text := fields.raw("input")) is str:
        return [*messages, Message("user", [Block("text", text)])]
    for item in fields.children("input", required=not previous):
        if not (message := _item(item, journal)):
            continue
        if messages and message.role == messages[-1].role == "assistant":
            message.blocks[:0] = messages.pop().blocks
        messages.append(message)
    return messages


def parse(fields: Fields, journal: Journal) -> Request:
    fields.check(_TYPES)
    fields.within("temperature", 0, 2)
    fields.strings("include")
    request = Request(
        "responses",
        fields.need("model", str),
        _history(fields, journal),
        bool(fields.get("stream", bool)),
        max_tokens=fields.count("max_output_tokens"),
        output_schema=openai.read_format(fields.child("text").child("format"), nested=False),
        body=fields.data,
    )
    for tool in fields.children("tools"):
        if tool.need("type", str) == "function":
            request.tools.append(openai.read_tool(tool))
    openai.read_tool_choice(fields, request, nested=False)
    reasoning = fields.child("reasoning")
    effort, summary = reasoning.get("effort", str), reasoning.get("summary", str)
    if effort != "none" and (effort or summary):
        request.thinking = "shown" if summary else "hidden"
    return request
