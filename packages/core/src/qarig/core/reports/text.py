"""Keeps a target's text from acting on what displays it."""

import re

_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub obeys `::name` after nothing but space. It, Azure and TeamCity obey `##name[` anywhere.
_CI_COMMAND = re.compile(r"(?im)(^[^\S\n]*):(?=:[^\S\n]*[a-z])|(#)#(?=(?:vso|teamcity)?\[)")


def printable(text: str) -> str:
    """Control characters, bidi overrides and CI commands as visible escapes."""
    text = _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)
    return _CI_COMMAND.sub(lambda match: r"#\x23" if match[2] else rf"{match[1]}\x3a", text)


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 check` and `2 checks`."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"
