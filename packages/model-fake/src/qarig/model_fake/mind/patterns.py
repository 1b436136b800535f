"""Makes a text that matches a regular expression."""

import re
import string
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_ALPHABET = (
    string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation + " "
)
_LONGEST = 10_000
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def _in_set(char: str, members: list[Any]) -> bool:
    inside, negated = False, False
    for operation, value in members:
        match str(operation):
            case "NEGATE":
                negated = True
            case "LITERAL":
                inside |= ord(char) == value
            case "RANGE":
                inside |= value[0] <= ord(char) <= value[1]
            case "CATEGORY":
                found = re.match(_CATEGORIES[str(value).rpartition("_")[2]], char) is not None
                inside |= found != ("NOT" in str(value))
    return inside != negated


def _text(parsed: Any, extra: int) -> str:
    text = ""
    for operation, value in parsed:
        match str(operation):
            case "LITERAL":
                text += chr(value)
            case "NOT_LITERAL" | "ANY":
                text += "b" if value == ord("a") else "a"
            case "IN":
                own = [chr(v[0] if isinstance(v, tuple) else v or 0) for _, v in value]
                text += next((char for char in [*_ALPHABET, *own] if _in_set(char, value)), "")
            case "BRANCH":
                text += _text(value[1][0], extra)
            case "SUBPATTERN":
                text += _text(value[3], extra)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                once = _text(value[2], extra)
                text += once * min(value[0] + extra, value[1], _LONGEST // max(len(once), 1))
    return text[:_LONGEST]


def matching_text(pattern: str, shortest: int) -> str:
    """Lookarounds and back-references are not followed."""
    parsed = _parser.parse(re.sub(r"\\p\{L\w?\}", "a", pattern))
    for extra in (*range(64), shortest):
        if len(text := _text(parsed, extra)) >= max(shortest, 1):
            break
    return text
