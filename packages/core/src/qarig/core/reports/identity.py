"""What stays the same from run to run: a finding's cause, and a target apart from its port."""

import re

_PORT = re.compile(r"(?i)((?<=[\w\]]):|port[ =]+)\d{4,5}\b")
_STATUS = re.compile(r"200|[45]\d\d")
_WORD_WITH_DIGIT = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]+(?:\.\d+)?( m?s\b)?")
_HEX = re.compile(r"\b[a-f]{8,}\b")


def without_ports(text: str) -> str:
    """Each run may have started its own copy of the target, on its own port."""
    return _PORT.sub(r"\1PORT", text)


def cause_of(summary: str) -> str:
    """The first line, with `#` for each id, count and time. An HTTP status stays."""
    line = _HEX.sub("#", " ".join(summary.strip().partition("\n")[0].split()))
    return _WORD_WITH_DIGIT.sub(lambda word: word[0] if _STATUS.fullmatch(word[0]) else "#", line)
