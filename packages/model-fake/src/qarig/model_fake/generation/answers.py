"""Puts an answer together from a rule's reply, or else from the default reply."""

import itertools
import secrets

import orjson

from qarig.model_fake.datamodel import (
    Answer,
    ApiError,
    Block,
    ErrorKind,
    Request,
    Tool,
    Usage,
    opaque,
)
from qarig.model_fake.generation.answer_tools import answer_through, answer_tool
from qarig.model_fake.generation.default_reply import arguments_for, call_of, default_reply
from qarig.model_fake.generation.signatures import sign, signs_calls
from qarig.model_fake.generation.tokens import prompt_tokens, spend
from qarig.model_fake.script import Reply, Thinking, ToolCall
from qarig.model_fake.stop_reasons import meaning_of

_THOUGHT = "Let me work through this step by step."
_COMPACT = "compaction_trigger"
_PROCESS = secrets.token_hex(6)
_NUMBERS = itertools.count(1)
_KINDS: dict[int, ErrorKind] = {
    401: "auth",
    403: "permission",
    404: "not_found",
    413: "too_large",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
_MESSAGES: dict[ErrorKind, str] = {
    "invalid_request": "The request is not valid.",
    "auth": "The API key is not valid.",
    "permission": "The API key may not use this resource.",
    "not_found": "The model does not exist.",
    "too_large": "The request is too large.",
    "context_overflow": "",
    "rate_limit": "Rate limit reached. Please try again later.",
    "server": "The server had an error while processing your request.",
    "overloaded": "Overloaded",
}


def new_id() -> str:
    return f"{_PROCESS}{next(_NUMBERS):08x}"


def overflow(request: Request, tokens: int, window: int) -> ApiError:
    """Clients tell this error by each vendor's wording."""
    openai = (
        f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {tokens} tokens."
    )
    message = {
        "messages": f"prompt is too long: {tokens} tokens > {window} maximum",
        "bedrock": "Input is too long for requested model.",
        "gemini": f"The input token count ({tokens}) exceeds the maximum number of tokens "
        f"allowed ({window}).",
    }.get(request.dialect, openai)
    return ApiError(message, kind="context_overflow", param="messages")


def scripted_error(reply: Reply, request: Request, window: int) -> ApiError:
    status = reply.error if isinstance(reply.error, int) else None
    kind: ErrorKind = reply.error if isinstance(reply.error, str) else "server"
    if status:
        kind = _KINDS.get(status, "server" if status >= 500 else "invalid_request")
    message = reply.message or _MESSAGES[kind] or overflow(request, window + 1, window).message
    wait = 1 if reply.retry_after is None and kind == "rate_limit" else reply.retry_after
    return ApiError(message, kind=kind, status=status, retry_after=wait)


def compaction() -> Block:
    item = {"id": f"cmp_{new_id()}", "type": "compaction", "encrypted_content": sign(new_id())}
    return opaque("compaction", item)


def _call(call: ToolCall, request: Request) -> Block:
    named = (
        t for t in request.tools if t.name == call.name and call.namespace in (None, t.namespace)
    )
    tool = next(named, Tool(call.name, {}, namespace=call.namespace or ""))
    given = call.arguments if call.fragments is None else "".join(call.fragments)
    if given is None:
        given = arguments_for(tool, request)
    block = call_of(tool, given if isinstance(given, str) else orjson.dumps(given).decode())
    block.id, block.deltas = call.id or "", list(call.fragments or ())
    return block


def _part(part: str | Thinking | ToolCall, request: Request) -> Block:
    if isinstance(part, ToolCall):
        return _call(part, request)
    return Block("text", part) if isinstance(part, str) else Block("thinking", part.text)


def _content(request: Request, reply: Reply, allowed_tools: tuple[str, ...] | None) -> list[Block]:
    if reply.fault == "empty":
        return []
    if request.messages and [b.name for b in request.messages[-1].blocks[-1:]] == [_COMPACT]:
        return [compaction()]
    if reply.refusal is not None:
        return [Block("refusal", reply.refusal)]
    if reply.output is not None:
        text, tool = orjson.dumps(reply.output).decode(), answer_tool(request)
        return [call_of(tool, text) if tool else Block("text", text)]
    if reply.text is None and not (reply.tool_calls or reply.blocks):
        return default_reply(request, allowed_tools)
    parts = reply.blocks or (*filter(None, [reply.text]), *reply.tool_calls)
    return [_part(part, request) for part in parts]


def _add_thinking(answer: Answer, request: Request, reply: Reply) -> Block | None:
    """The thought that the fake made up, if it did."""
    if reply.thinking is not None:
        answer.blocks.insert(0, Block("thinking", reply.thinking))
    elif request.thinking != "off" and not any(
        b.kind in ("thinking", "opaque") for b in answer.blocks
    ):
        answer.blocks.insert(0, Block("thinking", _THOUGHT))
        return answer.blocks[0]
    return None


def compose(
    request: Request, reply: Reply, allowed_tools: tuple[str, ...] | None, answer_tools: bool
) -> Answer:
    blocks = _content(request, reply, allowed_tools)
    only_text = answer_tools and [block.kind for block in blocks] == ["text"]
    if only_text and (tool := answer_tool(request)):
        blocks = [answer_through(tool, blocks[0].text, request)]
    answer = Answer(new_id(), blocks, usage=Usage(prompt_tokens(request)))
    prefix = "toolu" if request.dialect == "messages" else "call"
    for index, block in enumerate(blocks):
        if block.kind == "call":
            block.id, answer.stop = block.id or f"{prefix}_{answer.id}{index}", "tool_use"
        elif block.kind == "refusal":
            answer.stop = "refusal"
    if reply.stop:
        answer.stop, answer.stop_word = meaning_of(reply.stop) or "end", reply.stop
    made_up = _add_thinking(answer, request, reply)
    spend(answer, request)
    if made_up and request.thinking == "hidden":
        made_up.text, made_up.deltas = "", []
    for block in answer.blocks:
        if block.kind == "thinking":
            block.signature = sign(block.text)
    if request.dialect == "gemini" and answer.calls and signs_calls(request):
        answer.calls[0].signature = sign("")
    return answer
