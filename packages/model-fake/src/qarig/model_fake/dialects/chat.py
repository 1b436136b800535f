"""OpenAI Chat Completions."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from qarig.model_fake.datamodel import Answer, Block, Frame, Message, Request, opaque
from qarig.model_fake.dialects import openai
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.fields import NUMBER, Fields, Types
from qarig.model_fake.generation.media import read_url
from qarig.model_fake.journal import Journal
from qarig.model_fake.stop_reasons import word_for

DONE = b"[DONE]"
_TYPES: Types = {
    **openai.SHARED_TYPES,
    "frequency_penalty": NUMBER,
    "presence_penalty": NUMBER,
    "seed": (int,),
    "logprobs": (bool,),
    "logit_bias": (dict,),
    "n": (int,),
}
_INSTEAD_OF_CONTENT = ("refusal", "audio", "function_call")
_DELTA_KEYS = {"text": "content", "thinking": "reasoning_content", "refusal": "refusal"}


def _part(part: Fields) -> Block:
    kind = part.kind("text", "image_url", "file", "refusal")
    if kind == "image_url":
        image = part.child("image_url", required=True)
        return read_url(image.need("url", str), "image", image.place("url"))
    if kind == "file":
        return openai.read_file(part.child("file", required=True))
    return (
        Block("text", part.need(kind, str))
        if kind in ("text", "refusal")
        else opaque(kind, part.data)
    )


def _content(message: Fields, *, required: bool) -> list[Block]:
    if type(text := message.raw("content")) is str:
        return [Block("text", text)]
    return [_part(part) for part in message.children("content", required=required)]


def _message(message: Fields) -> Message:
    role = message.choice("role", "user", "assistant", "system", "developer", "tool", "function")
    if role == "assistant":
        calls = message.children("tool_calls")
        blocks = _content(
            message, required=not (calls or any(map(message.raw, _INSTEAD_OF_CONTENT)))
        )
        for call in calls:
            custom = call.need("type", str) == "custom"
            inner = call.child("custom" if custom else "function", required=True)
            name, text = (
                inner.need("name", str),
                inner.need("input" if custom else "arguments", str),
            )
            blocks.append(Block("call", text, id=call.need("id", str), name=name, freeform=custom))
        return Message("assistant", blocks)
    if role == "function":
        return Message("user", [opaque(role, message.data)])
    blocks = _content(message, required=True)
    if role == "user":
        return Message("user", blocks)
    if message.strict and any(block.kind != "text" for block in blocks):
        raise message.invalid("content", f"a {role} message can hold only text")
    if role == "tool":
        text = "".join(block.text for block in blocks)
        return Message("user", [Block("result", text, id=message.need("tool_call_id", str))])
    return Message("system", blocks)


def _options(fields: Fields, request: Request) -> None:
    fields.check(_TYPES)
    fields.within("temperature", 0, 2)
    fields.within("n", 1, 128)
    for tool in fields.children("tools"):
        kind = tool.choice("type", "function", "custom")
        request.tools.append(openai.read_tool(tool.child(kind, required=True), kind))
    openai.read_tool_choice(fields, request, nested=True)
    request.max_tokens = fields.count("max_completion_tokens") or fields.count("max_tokens")
    stop = fields.raw("stop")
    request.stop = [stop] if isinstance(stop, str) else fields.strings("stop")
    request.output_schema = openai.read_format(fields.child("response_format"), nested=True)
    if fields.get("reasoning_effort", str) not in (None, "none"):
        request.thinking = "hidden"
    streaming = fields.child("stream_options")
    streaming.get("include_usage", bool)
    if streaming.data and fields.strict and not request.stream:
        raise fields.invalid("stream_options", "only allowed when stream is true")


def parse(fields: Fields, journal: Journal) -> Request:
    messages = [_message(message) for message in fields.children("messages", required=True)]
    stream = bool(fields.get("stream", bool))
    request = Request("chat", fields.need("model", str), messages, stream, body=fields.data)
    # Most requests hold nothing more, and this is the server's hot path.
    if len(fields.data) > 2 + stream:
        _options(fields, request)
    return request


def _choices(request: Request) -> range:
    return range(min(max(request.body.get("n") or 1, 1), 128))


def _usage(answer: Answer, request: Request) -> dict[str, Any]:
    usage = answer.usage
    output = usage.output * len(_choices(request))
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": output,
        "total_tokens": usage.input + output,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _head(answer: Answer, request: Request, kind: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{answer.id}",
        "object": kind,
        "created": int(time.time()),
        "model": request.model,
    }


def _arguments(block: Block, text: str, **name: str) -> dict[str, Any]:
    if block.freeform:
        return {"custom": {**name, "input": text}}
    return {"function": {**name, "arguments": text}}


def _call(block: Block, text: str) -> dict[str, Any]:
    kind = "custom" if block.freeform else "function"
    return {"id": block.id, "type": kind, **_arguments(block, text, name=block.name)}


def body(answer: Answer, request: Request) -> dict[str, Any]:
    refusal = answer.joined("refusal") or None
    content = answer.joined("text") or (None if answer.calls or refusal else "")
    message: dict[str, Any] = {"role": "assistant", "content": content, "refusal": refusal}
    if thinking := answer.joined("thinking"):
        message["reasoning_content"] = thinking
    if answer.calls:
        message["tool_calls"] = [_call(block, block.text) for block in answer.calls]
    finish = word_for("chat", answer.stop, answer.stop_word)
    choices = [
        {"index": index, "message": message, "logprobs": None, "finish_reason": finish}
        for index in _choices(request)
    ]
    head = _head(answer, request, "chat.completion")
    return {**head, "choices": choices, "usage": _usage(answer, request)}


def _deltas(answer: Answer) -> Iterable[tuple[str, dict[str, Any]]]:
    calls = 0
    for block in answer.blocks:
        if block.kind == "call":
            yield "name", {"tool_calls": [{"index": calls, **_call(block, "")}]}
            for piece in block.deltas:
                yield "arguments", {"tool_calls": [{"index": calls, **_arguments(block, piece)}]}
            calls += 1
        else:
            key, part = _DELTA_KEYS[block.kind], "thinking" if block.kind == "thinking" else "text"
            yield from [(part, {key: piece}) for piece in block.deltas]


def frames(answer: Answer, request: Request) -> list[Frame]:
    head = _head(answer, request, "chat.completion.chunk")
    options = request.body.get("stream_options")
    if with_usage := options and options.get("include_usage"):
        head["usage"] = None
    stream: list[Frame] = []
    for index in _choices(request):
        opening = {"index": index, "delta": {"role": "assistant", "content": ""}}
        stream.append(Frame({**head, "choices": [{**opening, "finish_reason": None}]}))
        for part, delta in _deltas(answer):
            choice = {"index": index, "delta": delta, "finish_reason": None}
            stream.append(Frame({**head, "choices": [choice]}, "", True, part=part))
        closing = {
            "index": index,
            "delta": {},
            "finish_reason": word_for("chat", answer.stop, answer.stop_word),
        }
        stream.append(Frame({**head, "choices": [closing]}))
    if with_usage:
        stream.append(Frame({**head, "choices": [], "usage": _usage(answer, request)}))
    stream.append(Frame(DONE))
    return stream


def plain_stream(answer: Answer, request: Request) -> bytes | None:
    """The commonest stream, one text, with what its events share encoded only once."""
    if len(answer.blocks) != 1 or answer.blocks[0].kind != "text" or not answer.blocks[0].deltas:
        return None
    if "n" in request.body or "stream_options" in request.body:
        return None
    head = orjson.dumps(_head(answer, request, "chat.completion.chunk"))[:-1]
    start = b'data: %b,"choices":[{"index":0,"delta":{' % head
    end = b'},"finish_reason":null}]}\n\n'
    between = b'%b%b"content":' % (end, start)
    finish = orjson.dumps(word_for("chat", answer.stop, answer.stop_word))
    texts = between.join([b'""', *map(orjson.dumps, answer.blocks[0].deltas)])
    pattern = b'%b"role":"assistant","content":%b%b%b},"finish_reason":%b}]}\n\ndata: [DONE]\n\n'
    return pattern % (start, texts, end, start, finish)


def _first_choice(payload: Any) -> dict[str, Any]:
    return next((c for c in payload.get("choices") or [] if not c.get("index")), {})


def absorb(payloads: Sequence[Any]) -> Iterable[Block]:
    blocks: list[Block] = []
    calls: dict[int, Block] = {}
    for choice in map(_first_choice, payloads):
        part = choice.get("delta") or choice.get("message") or {}
        blocks.append(
            Block("thinking", part.get("reasoning_content") or part.get("reasoning") or "")
        )
        blocks.append(Block("text", part.get("content") or ""))
        blocks.append(Block("refusal", part.get("refusal") or ""))
        for position, call in enumerate(part.get("tool_calls") or []):
            if (index := call.get("index", position)) not in calls:
                blocks.append(calls.setdefault(index, Block("call", freeform="custom" in call)))
            inner = call.get("function") or call.get("custom") or {}
            calls[index].name += inner.get("name") or ""
            calls[index].text += inner.get("arguments") or inner.get("input") or ""
    return blocks


CHAT = Dialect(
    "chat",
    parse,
    body,
    frames,
    openai.error,
    lambda error, sent: Frame(openai.error(error).body),
    openai.headers,
    openai.model,
    openai.model_list,
    openai.token_count,
    absorb,
    lambda payload: _first_choice(payload).get("finish_reason"),
    plain_stream=plain_stream,
)
