"""Keeps a target's text from acting on what displays it."""

import re

_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Control characters and bidi overrides as visible escapes, safe for a terminal and XML."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)
