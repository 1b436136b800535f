"""Turns a conversation into rules for the fake model, as the plain data of `qarig.rules/2`."""

import json
import re
from collections.abc import Iterable, Iterator

from qarig.core.sanitize import REDACTED, current_sanitizer
from qarig.wire_log.codec import Record
from qarig.wire_log.inspection.compare import joined_parts
from qarig.wire_log.inspection.redaction import redact_value
from qarig.wire_log.replay.messages import Message, is_prompt


def _arguments(given: object) -> object:
    """An object where it is one. A custom tool's text, and broken JSON, are sent as they were."""
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        return given
    return parsed if isinstance(parsed, dict) else given or {}


def _blocks(reply: Message) -> Iterator[object]:
    for part in joined_parts(reply["content"]):
        if part.get("type") in ("text", "think"):
            yield part["text"] if part["type"] == "text" else {"thinking": part["think"]}
    for call in reply["toolCalls"]:
        named = {key: str(call[key]) for key in ("name", "namespace") if call.get(key)}
        yield named | {"arguments": _arguments(call.get("arguments"))}


def _finding(prompt: Message | None, literal: str, pattern: str) -> Record:
    """The condition that finds this prompt. What is redacted in it matches anything."""
    texts = [str(part.get("text", "")).strip() for part in prompt["content"]] if prompt else []
    text = current_sanitizer().redact_message(max(texts, key=len, default=""))
    if REDACTED in text:
        return {pattern: "(?s)" + ".*".join(map(re.escape, text.split(REDACTED)))}
    return {literal: text} if text else {}


def rules_for(messages: Iterable[Message]) -> list[Record]:
    """One rule for each reply, used once. Tool results vary between runs, so none is compared."""
    rules: list[Record] = []
    prompt, when = None, {}
    for each in messages:
        if is_prompt(each):
            prompt, when = each, _finding(each, "text", "regex")
        elif each["role"] == "tool":
            when = {"tool_result": True, **_finding(prompt, "contains", "prompt_regex")}
        elif each["role"] == "assistant" and (blocks := list(_blocks(each))):
            reply = {"blocks": redact_value(blocks, current_sanitizer().redact_message)}
            rules.append({"when": when, "reply": reply, "times": 1})
            when = {}
    return rules
