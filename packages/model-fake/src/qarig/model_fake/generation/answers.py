"""Puts an answer together from a rule's reply, or else from the default reply."""

import itertools
import secrets

import orjson

from qarig.model_fake.datamodel import Answer, ApiError, Block, ErrorKind, Request, Tool, Usage
from qarig.model_fake.generation.default_reply import arguments_for, default_reply
from qarig.model_fake.generation.signatures import sign
from qarig.model_fake.generation.tokens import spend
from qarig.model_fake.script import Reply, ToolCall

_THOUGHT = "Let me work through this step by step."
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


def _call(call: ToolCall, request: Request) -> Block:
    if call.arguments is None:
        tool = next((t for t in request.tools if t.name == call.name), Tool(call.name, {}))
        text = arguments_for(tool, request)
    else:
        given = call.arguments
        text = given if isinstance(given, str) else orjson.dumps(given).decode()
    return Block("call", text, id=call.id or "", name=call.name)


def _content(request: Request, reply: Reply, allowed_tools: tuple[str, ...] | None) -> list[Block]:
    if reply.fault == "empty":
        return []
    if reply.refusal is not None:
        return [Block("refusal", reply.refusal)]
    if reply.text is None and not reply.tool_calls:
        return default_reply(request, allowed_tools)
    text = [Block("text", reply.text)] if reply.text else []
    return [*text, *(_call(call, request) for call in reply.tool_calls)]


def compose(
    request: Request, reply: Reply, allowed_tools: tuple[str, ...] | None, input_tokens: int
) -> Answer:
    answer = Answer(new_id(), _content(request, reply, allowed_tools), usage=Usage(input_tokens))
    prefix = "toolu" if request.dialect == "messages" else "call"
    for index, block in enumerate(answer.blocks):
        if block.kind == "call":
            block.id, answer.stop = block.id or f"{prefix}_{answer.id}{index}", "tool_use"
        elif block.kind == "refusal":
            answer.stop = "refusal"
    if reply.thinking is None and request.thinking == "off":
        spend(answer, request)
        return answer
    thought = Block("thinking", _THOUGHT if reply.thinking is None else reply.thinking)
    answer.blocks.insert(0, thought)
    spend(answer, request)
    if reply.thinking is None and request.thinking == "hidden":
        thought.text, thought.deltas = "", []
    thought.signature = sign(thought.text)
    return answer
