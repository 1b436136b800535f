"""Cuts a migration into statements, where PostgreSQL refuses to run them as one transaction."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""
      --[^\n]* | /\*
    | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+"
    | (\$(?:[^\W\d]\w*)?\$).*?\1
    | \w[\w$]* | [();]
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_NO_TRANSACTION = re.compile(
    r"(create|drop|alter) .*\b(index|partition \S+( \S+)?) concurrently|alter type .* add value"
    r"|vacuum|reindex|cluster|discard all|alter system"
    r"|(create|drop) (database|tablespace|subscription)"
)


def _tokens(script: str) -> Iterator[tuple[str, int]]:
    """Each in lower case, with its end. Comments, which may nest, are left out."""
    position = 0
    while token := _TOKEN.search(script, position):
        position, depth = token.end(), int(token[0] == "/*")
        while depth and (mark := _COMMENT_MARK.search(script, position)):
            position, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        if not token[0].startswith(("--", "/*")):
            yield token[0].lower(), position


def batches(script: str) -> list[tuple[int, str]]:
    """What to send at a time, each with its offset: the whole script, unless that cannot work."""
    found: list[tuple[int, str]] = []
    words: list[str] = []
    start, depth, apart = 0, 0, False
    for word, end in (*_tokens(script), (";", len(script))):
        if word != ";" or (depth > 0 and end < len(script)):
            # The body of a function may be `BEGIN ATOMIC ... END`, with semicolons in it.
            opens = word in ("(", "case") or (word == "atomic" and words[-1:] == ["begin"])
            depth += opens - (depth > 0 and word in (")", "end"))
            words.append("_" if word[0] in "'\"$" else word)
        elif words:
            found.append((start, script[start:end]))
            apart = apart or bool(_NO_TRANSACTION.match(" ".join(words)))
            start, words = end, []
    return found if apart else [(0, script)] if found else []
