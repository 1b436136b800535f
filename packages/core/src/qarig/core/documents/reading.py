"""Reads the TOML and JSON files that people write, and says where they are wrong."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qarig.core.documents.positions import Location, json_offset, toml_offset
from qarig.core.errors import UsageError
from qarig.core.files import read_text

M = TypeVar("M", bound=BaseModel)

DEEPEST = 100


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
        offset = (json_offset if self.is_json else toml_offset)(self.text, place)
        return self.text.count("\n", 0, offset) + 1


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
