"""Reads a request of OpenAI Responses."""

from itertools import zip_longest

from qarig.model_fake.datamodel import Answer, ApiError, Block, Message, Request, opaque
from qarig.model_fake.dialects import openai
from qarig.model_fake.dialects.fields import Fields, Types
from qarig.model_fake.generation.media import read_url, remote
from qarig.model_fake.journal import Conversation, Exchange, Journal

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
    kind = part.kind(*said, *media, *loose)
    if kind == "input_image":
        if part.get("file_id", str):
            return remote("image")
        return read_url(part.need("image_url", str), "image", part.place("image_url"))
    if kind == "input_file":
        return openai.read_file(part)
    if kind not in ("text", "input_text", "output_text", "refusal"):
        return opaque(kind, part.data)
    return Block("text", part.need("refusal" if kind == "refusal" else "text", str))


def _content(item: Fields, name: str, role: str) -> list[Block]:
    if type(text := item.raw(name)) is str:
        return [Block("text", text)]
    return [_part(part, role) for part in item.children(name, required=True)]


def stored(journal: Journal, wire_id: str, place: str) -> tuple[Exchange, Answer]:
    """The journal doubles as the store of responses. Our ids are `<prefix>_<answer>[_<index>]`."""
    found = journal.answered(wire_id, [*wire_id.split("_"), wire_id][1])
    if (
        not (found and found.answer)
        or found.answer.deleted
        or found.request.body.get("store") is False
    ):
        raise ApiError(f"{place}: nothing is stored under the id {wire_id!r}", param=place)
    return found, found.answer


def conversation_of(fields: Fields, journal: Journal) -> Conversation | None:
    given = fields.raw("conversation")
    if not (
        name := given if isinstance(given, str) else fields.child("conversation").get("id", str)
    ):
        return None
    if name not in journal.conversations:
        if fields.strict:
            raise ApiError(f"Conversation with id {name!r} not found.", kind="not_found")
        journal.new_conversation(name, 0)
    return journal.conversations[name]


def _kind(item: Fields) -> str:
    return item.get("type", str) or ("message" if "role" in item.data else "item_reference")


def _referenced(item: Fields, journal: Journal) -> list[Block]:
    wire_id = item.need("id", str)
    try:
        blocks = stored(journal, wire_id, item.place("id"))[1].blocks
    except ApiError:
        if item.strict:
            raise
        return [opaque("item_reference", item.data)]
    return [block for i, block in enumerate(blocks) if str(i) == wire_id.rpartition("_")[2]]


def _item(item: Fields, journal: Journal, earlier: list[Message]) -> Message:
    match kind := _kind(item):
        case "message":
            role = item.choice("role", "user", "assistant", "system", "developer")
            blocks = _content(item, "content", role)
            return Message("system" if role == "developer" else role, blocks)  # type: ignore[arg-type]
        case "function_call" | "custom_tool_call":
            custom = kind == "custom_tool_call"
            text, name = item.need("input" if custom else "arguments", str), item.need("name", str)
            call = Block("call", text, item.need("call_id", str), name, freeform=custom)
            call.namespace = item.get("namespace", str) or ""
            return Message("assistant", [call])
        case "function_call_output" | "custom_tool_call_output":
            blocks = _content(item, "output", "user")
            text = "".join(block.text for block in blocks if block.kind == "text")
            result = Block("result", text, id=item.need("call_id", str))
            return Message("user", [result, *(b for b in blocks if b.kind != "text")])
        case "reasoning":
            text = "".join(p.need("text", str) for p in item.children("summary", required=True))
            signature = item.get("encrypted_content", str) or ""
            return Message("assistant", [Block("thinking", text, signature=signature)])
        case "item_reference":
            return Message("assistant", _referenced(item, journal))
    # With the role of what came before, so that it starts no turn of its own.
    return Message(earlier[-1].role if earlier else "system", [opaque(item.kind(), item.data)])


def _require_following_item(item: Fields, following: Fields | None) -> None:
    """A reasoning item that the vendor keeps must come with the item that it led to."""
    if following is None or following.raw("role") == "user":
        lost = True
    else:
        lost = _kind(following) == "message" and not following.raw("id")
    if item.strict and item.raw("id") and lost:
        problem = "of type 'reasoning' was provided without its required following item"
        raise ApiError(f"Item {item.raw('id')!r} {problem}.", param="input")


def read_items(items: list[Fields], journal: Journal, messages: list[Message]) -> None:
    for item in items:
        message = _item(item, journal, messages)
        if messages and message.role == messages[-1].role == "assistant":
            message.blocks[:0] = messages.pop().blocks
        messages.append(message)


def _history(fields: Fields, journal: Journal) -> list[Message]:
    messages = []
    if instructions := fields.get("instructions", str):
        messages.append(Message("system", [Block("text", instructions)]))
    conversation = conversation_of(fields, journal)
    if previous := fields.get("previous_response_id", str):
        if conversation:
            raise fields.invalid("conversation", "may not be given with previous_response_id")
        exchange, answer = stored(journal, previous, "previous_response_id")
        # Instructions are not carried over.
        carried = exchange.request.messages[bool(exchange.request.body.get("instructions")) :]
        messages += [*carried, Message("assistant", answer.blocks)]
    elif conversation:
        read_items([Fields(item, "", False) for item in conversation.items], journal, messages)
    if type(text := fields.raw("input")) is str:
        return [*messages, Message("user", [Block("text", text)])]
    items = fields.children(
        "input", required=not (previous or conversation or fields.raw("prompt"))
    )
    for item, following in zip_longest(items, items[1:]):
        if _kind(item) == "reasoning" and fields.raw("store") is not False:
            _require_following_item(item, following)
    read_items(items, journal, messages)
    return messages


def _read_tools(holder: Fields, request: Request, namespace: str = "") -> None:
    for tool in holder.children("tools"):
        if (kind := tool.need("type", str)) in ("function", "custom"):
            request.tools.append(openai.read_tool(tool, kind, namespace))
        elif kind == "namespace":
            _read_tools(tool, request, tool.need("name", str))
        else:
            request.hosted_tools.append(tool.data)


def _read_added_tools(request: Request, strict: bool) -> None:
    """Tools that items of the input bring. One of a name that is there already takes its place."""
    for block in (block for message in request.messages for block in message.blocks):
        if block.kind == "opaque" and block.name in ("additional_tools", "tool_search_output"):
            _read_tools(Fields(block.raw, block.name, strict), request)
            request.tools = [*{(t.namespace, t.name): t for t in request.tools}.values()]


def parse(fields: Fields, journal: Journal) -> Request:
    fields.check(_TYPES)
    fields.within("temperature", 0, 2)
    fields.strings("include")
    stored_prompt = fields.child("prompt").get("id", str)
    request = Request(
        "responses",
        fields.get("model", str) or stored_prompt or fields.need("model", str),
        _history(fields, journal),
        bool(fields.get("stream", bool)),
        max_tokens=fields.count("max_output_tokens"),
        output_schema=openai.read_format(fields.child("text").child("format"), nested=False),
        body=fields.data,
    )
    _read_tools(fields, request)
    _read_added_tools(request, fields.strict)
    openai.read_tool_choice(fields, request, nested=False)
    reasoning = fields.child("reasoning")
    effort, summary = reasoning.get("effort", str), reasoning.get("summary", str)
    if effort != "none" and (effort or summary):
        request.thinking = "shown" if summary else "hidden"
    return request
