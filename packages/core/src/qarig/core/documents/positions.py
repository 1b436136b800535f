"""Finds a key in the text of a file, since `tomllib` and `json` give no positions."""

import json
import re
from collections.abc import Sequence

from qarig.core.documents.sections import normalize_key

Location = Sequence[str | int]

_JSON_GAP = re.compile(r"[\s,:]*")
_TOML_KEY = re.compile(r"""(?m)(?:^|[\[{,.])[ \t]*["']?([\w-]+)["']?[ \t]*(?=[=.\]])(\]\])?""")
_TOML_ARRAY = re.compile(r"""["']?[ \t]*=[ \t]*\[""")
_TOML_NESTING = re.compile(
    r"""(?s)"{3}.*?"{3}|'{3}.*?'{3}|"(?:[^"\\]|\\.)*"|'[^']*'|#[^\n]*|[\[\]{}]"""
)


def json_offset(text: str, place: Location) -> int:
    def skip(position: int) -> int:
        return _JSON_GAP.match(text, position).end()  # type: ignore[union-attr]

    decode, found = json.JSONDecoder().raw_decode, skip(0)
    for part in place:
        opener, position, index = text[found], skip(found + 1), 0
        while opener in "[{" and text[position] not in "]}":
            key: str | int = index
            if opener == "{":
                name, end = decode(text, position)
                key, position = normalize_key(name), skip(end)
            if key == (part if isinstance(part, int) else normalize_key(part)):
                found = position
                break
            position, index = skip(decode(text, position)[1]), index + 1
    return found


def toml_offset(text: str, place: Location) -> int:
    found = 0
    for part, following in zip(place, [*place[1:], None], strict=False):
        if isinstance(part, str):
            keys = _TOML_KEY.finditer(text, max(0, found - 1))
            hits = [match for match in keys if normalize_key(match[1]) == normalize_key(part)]
            tables = [match for match in hits if match[2]]
            if isinstance(following, int) and following < len(tables):
                hits = [tables[following]]
            found = hits[0].end(1) if hits else found
        elif array := _TOML_ARRAY.match(text, found):
            found = _inline_table(text, array.end(), part) or found
    return found


def _inline_table(text: str, start: int, index: int) -> int | None:
    """Where an item opens in the array of inline tables whose inside begins at `start`."""
    depth = 0
    for token in _TOML_NESTING.finditer(text, start):
        if token[0] == "{" and depth == 0 and (index := index - 1) < 0:
            return token.end()
        if (depth := depth + (token[0] in "[{") - (token[0] in "]}")) < 0:
            break
    return None
