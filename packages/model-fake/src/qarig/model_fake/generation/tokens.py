"""Counts tokens, and cuts an answer at a stop sequence or a limit."""

import re

import orjson

from qarig.model_fake.datamodel import Answer, Block, Request, Tool

_WORD = re.compile(r"\s*\S+|\s+")
_FRAGMENT = 6
_MEDIA_TOKENS = 85
_MESSAGE_TOKENS = 3
_CHARACTERS_PER_OUTPUT_TOKEN = 16


def text_tokens(text: str) -> int:
    return (len(text if text.isascii() else text.encode()) + 3) // 4


def block_tokens(block: Block) -> int:
    return text_tokens(block.text) + _MEDIA_TOKENS * (block.kind in ("image", "document"))


def tool_text(tool: Tool) -> str:
    return f"{tool.name} {tool.description} {orjson.dumps(tool.schema).decode()}"


def prompt_tokens(request: Request) -> int:
    total = _MESSAGE_TOKENS * len(request.messages)
    for message in request.messages:
        for block in message.blocks:
            total += block_tokens(block)
    for tool in request.tools:
        total += text_tokens(tool_text(tool))
    return total


def _split(block: Block) -> list[str]:
    if block.kind == "call":
        # At least two fragments, so that a client's joining is exercised. No vendor splits `{}`.
        size = min(_FRAGMENT, max(1 + (block.text == "{}"), len(block.text) // 2))
        return [block.text[i : i + size] for i in range(0, len(block.text), size)]
    return _WORD.findall(block.text)


def _stop_at_sequence(answer: Answer, sequences: list[str]) -> None:
    for index, block in enumerate(answer.blocks):
        hits = [(block.text.find(s), s) for s in sequences if s and s in block.text]
        if block.kind == "text" and hits:
            position, answer.stop_sequence = min(hits)
            block.text, answer.stop, answer.stop_word = block.text[:position], "stop_sequence", None
            del answer.blocks[index + 1 :]
            return


def spend(answer: Answer, request: Request) -> None:
    """Split the blocks into deltas of about a token each, and stop where the request says."""
    if request.stop:
        _stop_at_sequence(answer, request.stop)
    usage, size = answer.usage, _CHARACTERS_PER_OUTPUT_TOKEN
    for index, block in enumerate(answer.blocks):
        block.deltas = block.deltas or _split(block)
        cost = max(len(block.deltas), len(block.text) // size)
        left = cost if request.max_tokens is None else request.max_tokens - usage.output
        usage.output += min(cost, left)
        usage.reasoning += min(cost, left) if block.kind == "thinking" else 0
        if cost > left:
            block.text = "".join(block.deltas[:left])[: left * size]
            block.deltas = _split(block)
            answer.stop, answer.stop_sequence, answer.stop_word = "max_tokens", None, None
            del answer.blocks[index + bool(left) :]
            return
