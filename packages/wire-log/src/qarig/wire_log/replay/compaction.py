"""What is left of a history once a summary replaces it."""

import math
from collections.abc import Iterable

from qarig.wire_log.codec import Record
from qarig.wire_log.replay.history import History
from qarig.wire_log.replay.messages import (
    Message,
    as_message,
    as_parts,
    expect,
    is_prompt,
    message,
    text_of,
)

_HEAD, _TAIL = 2_000, 18_000
_MEDIA_TOKENS = 2_000


def _text_tokens(text: str) -> int:
    ascii_count = len(text.encode("ascii", "ignore"))
    return math.ceil(ascii_count / 4) + len(text) - ascii_count


def _tokens(prompt: Message) -> int:
    total = _text_tokens(prompt["role"])
    for part in prompt["content"]:
        kind = part.get("type")
        total += _text_tokens(str(part.get(kind))) if kind in ("text", "think") else _MEDIA_TOKENS
    return total


def _fitting(characters: Iterable[str], budget: int) -> int:
    """How many of these characters the budget pays for."""
    quarters = count = 0
    for character in characters:
        quarters += 1 if character.isascii() else 4
        if quarters > budget * 4:
            break
        count += 1
    return count


def _with_text(prompt: Message, text: str) -> Message:
    return {**prompt, "content": as_parts(text)}


def _kept_prompts(prompts: list[Message]) -> list[Message]:
    """All of them, or the oldest and the newest. A prompt on either border is cut."""
    if sum(map(_tokens, prompts)) <= _HEAD + _TAIL:
        return prompts
    tail, budget = [], _TAIL
    while prompts and budget > 0:
        prompt = prompts.pop()
        if (cost := _tokens(prompt)) > budget:
            text = text_of(prompt)
            cut = len(text) - _fitting(reversed(text), budget)
            prompts += [_with_text(prompt, text[:cut])] if cut else []
            prompt = _with_text(prompt, text[cut:])
        tail.append(prompt)
        budget -= cost
    head, budget = [], _HEAD
    for prompt in prompts:
        if budget <= 0:
            break
        if (cost := _tokens(prompt)) > budget:
            text = text_of(prompt)
            prompt = _with_text(prompt, text[: _fitting(text, budget)])
        head.append(prompt)
        budget -= cost
    return head + tail[::-1]


def apply_compaction(history: History, record: Record) -> None:
    given = record.get("contextSummary")
    given = record.get("summary") if given is None else given
    if isinstance(given, dict):
        summary = as_message(given)
    else:
        text = expect(given, str, "'summary'")
        summary = message("user", text, origin={"kind": "compaction_summary"})
    if record.get("legacyTail", record.get("keptUserMessageCount") is None):
        count = expect(record.get("compactedCount", record.get("count")), int, "'compactedCount'")
        history.restart([summary, *history.messages[count:]])
    else:
        history.restart([*_kept_prompts(list(filter(is_prompt, history.messages))), summary])
