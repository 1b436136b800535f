"""Why a reply ended: our six words, and each vendor's."""

from typing import Literal, get_args

Stop = Literal["end", "tool_use", "max_tokens", "stop_sequence", "refusal", "content_filter"]

PROMPT_BLOCKED = "PROMPT_BLOCKED"
"""Gemini blocks a prompt with `promptFeedback`, and then gives no finish reason at all."""

_GEMINI_FILTERS = """RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR IMAGE_SAFETY
    IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"""
# For each of our words, a vendor's own come in one string. The first is the one that it is sent as.
_WORDS: dict[str, dict[Stop, str]] = {
    "chat": {
        "end": "stop",
        "tool_use": "tool_calls function_call",
        "max_tokens": "length",
        "content_filter": "content_filter",
    },
    "responses": {
        "end": "completed",
        "max_tokens": "max_output_tokens",
        "content_filter": "content_filter",
    },
    "messages": {
        "end": "end_turn pause_turn compaction",
        "tool_use": "tool_use",
        "max_tokens": "max_tokens model_context_window_exceeded",
        "stop_sequence": "stop_sequence",
        "refusal": "refusal",
        "content_filter": "refusal",
    },
    "gemini": {
        "end": "STOP OTHER MALFORMED_FUNCTION_CALL",
        "max_tokens": "MAX_TOKENS",
        "content_filter": f"SAFETY {PROMPT_BLOCKED} {_GEMINI_FILTERS}",
        "refusal": "SAFETY",
    },
    "bedrock": {
        "end": "end_turn malformed_model_output malformed_tool_use",
        "tool_use": "tool_use",
        "max_tokens": "max_tokens model_context_window_exceeded",
        "stop_sequence": "stop_sequence",
        "content_filter": "content_filtered guardrail_intervened",
        "refusal": "content_filtered",
    },
}
_MEANING = {
    dialect: {word: stop for stop, words in reversed(table.items()) for word in words.split()}
    for dialect, table in _WORDS.items()
}
_USUAL = {
    dialect: {stop: table.get(stop, table["end"]).split()[0] for stop in get_args(Stop)}
    for dialect, table in _WORDS.items()
}


def meaning_of(word: str) -> Stop | None:
    """Our word for one of ours or of any vendor's, if it is known."""
    if word in _USUAL["chat"]:
        return word  # type: ignore[return-value]
    return next((table[word] for table in _MEANING.values() if word in table), None)


def word_for(dialect: str, stop: Stop, asked: str | None = None) -> str:
    """A word that was asked for is sent as it is, unless it is ours or another vendor's."""
    if asked and (asked in _MEANING[dialect] or not meaning_of(asked)):
        return asked
    return _USUAL[dialect][stop]
