"""Reads the TOML and JSON files that people write, and says where they are wrong."""

import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qarig.core.errors import UsageError
from qarig.core.sections import fold
from qarig.core.text_files import read_text

M = TypeVar("M", bound=BaseModel)
Location = Sequence[str | int]

DEEPEST = 100
_JSON_GAP = re.compile(r"[\s,:]*")
_TOML_KEY = re.compile(r"""(?m)(?:^|[\[{,.])[ \t]*["']?([\w-]+)["']?[ \t]*(?=[=.\]])(\]\])?""")
_TOML_ARRAY = re.compile(r"""["']?[ \t]*=[ \t]*\[""")
_TOML_NESTING = re.compile(
    r"""(?s)"{3}.*?"{3}|'{3}.*?'{3}|"(?:[^"\\]|\\.)*"|'[^']*'|#[^\n]*|[\[\]{}]"""
)


def nests_too_deep(data: object, limit: int = DEEPEST) -> bool:
    level = [data]
    for _ in range(limit):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def problems(error: ValidationError) -> list[tuple[Location, str]]:
    """Each place and what is wrong there, without pydantic's jargon or the input value."""
    found: list[tuple[Location, str]] = []
    for item in error.errors():
        place = [p for p in item["loc"] if isinstance(p, int) or "[" not in p]
        if item["type"] == "unknown_key":
            place.append(item["ctx"]["key"])
        found.append((place, item["msg"].removeprefix("Value error, ")))
    return found


def dotted(place: Location) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).lstrip(".")


@dataclass(frozen=True)
class Document:
    """A parsed file that can still point at its lines."""

    path: Path
    text: str
    data: Any
    is_json: bool

    def parse(self, model: type[M], *, data: Any = None, at: Location = ()) -> M:
        """Validate the file, or `data` found at `at` in it. All problems are reported at once."""
        try:
            return model.model_validate(self.data if data is None else data)
        except ValidationError as error:
            lines = [self.describe([*at, *place], text) for place, text in problems(error)]
            raise UsageError("\n".join(lines[:20])) from None

    def describe(self, place: Location, problem: str) -> str:
        """`file:line: key: problem`."""
        key = f"{dotted(place)}: " if place else ""
        return f"{self.path}:{self.line_of(place)}: {key}{problem}"

    def line_of(self, place: Location) -> int:
        """The line of the deepest part of `place` that the file has."""
        offset = self._json_offset(place) if self.is_json else self._toml_offset(place)
        return self.text.count("\n", 0, offset) + 1

    def _json_offset(self, place: Location) -> int:
        def skip(position: int) -> int:
            return _JSON_GAP.match(self.text, position).end()  # type: ignore[union-attr]

        decode, found = json.JSONDecoder().raw_decode, skip(0)
        for part in place:
            opener, position, index = self.text[found], skip(found + 1), 0
            while opener in "[{" and self.text[position] not in "]}":
                key: str | int = index
                if opener == "{":
                    name, end = decode(self.text, position)
                    key, position = fold(name), skip(end)
                if key == (part if isinstance(part, int) else fold(part)):
                    found = position
                    break
                position, index = skip(decode(self.text, position)[1]), index + 1
        return found

    def _toml_offset(self, place: Location) -> int:
        found = 0
        for part, following in zip(place, [*place[1:], None], strict=False):
            if isinstance(part, str):
                keys = _TOML_KEY.finditer(self.text, max(0, found - 1))
                hits = [match for match in keys if fold(match[1]) == fold(part)]
                tables = [match for match in hits if match[2]]
                if isinstance(following, int) and following < len(tables):
                    hits = [tables[following]]
                found = hits[0].end(1) if hits else found
            elif array := _TOML_ARRAY.match(self.text, found):
                found = self._inline_table(array.end(), part) or found
        return found

    def _inline_table(self, start: int, index: int) -> int | None:
        """Where an item opens in the array of inline tables whose inside begins at `start`."""
        depth = 0
        for token in _TOML_NESTING.finditer(self.text, start):
            if token[0] == "{" and depth == 0 and (index := index - 1) < 0:
                return token.end()
            if (depth := depth + (token[0] in "[{") - (token[0] in "]}")) < 0:
                break
        return None


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is set twice")
        table[key] = value
    return table


def read_document(path: Path) -> Document:
    """Parse a TOML or JSON file of up to 64 MiB and 100 levels."""
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix == ".json" or (suffix != ".toml" and text.lstrip().startswith("{"))
    too_deep = f"{path}: nested deeper than the limit of {DEEPEST} levels"
    try:
        if is_json:
            data = json.loads(text, object_pairs_hook=_refuse_repeats)
        else:
            data = tomllib.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}:{error.lineno}"
        raise UsageError(f"{place}: not valid JSON: {error.msg} (column {error.colno})") from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        place = f"{path}:{line[1]}" if line else str(path)
        raise UsageError(f"{place}: not valid {'JSON' if is_json else 'TOML'}: {error}") from None
    except RecursionError:
        raise UsageError(too_deep) from None
    if nests_too_deep(data):
        raise UsageError(too_deep)
    return Document(path, text, data, is_json)
