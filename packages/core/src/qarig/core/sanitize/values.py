"""Turns any Python value into bounded, redacted JSON data."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Set
from enum import Enum
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from qarig.core.sanitize.literals import encode
from qarig.core.sanitize.matcher import compile_pattern
from qarig.core.sanitize.paths import describe_path
from qarig.core.sanitize.rules import NUMERIC_SECRET_NAME, REDACTED, SECRET_NAME

DEEPEST = 64
_compiled = cache(compile_pattern)


@lru_cache(maxsize=4096)
def is_secret_name(name: str, pattern: str = SECRET_NAME) -> bool:
    return _compiled(pattern).fullmatch(encode(name[-128:])) is not None


@dataclasses.dataclass(frozen=True)
class ValueWalker:
    text: Callable[[str], str]
    most_items: int | None
    root: Path

    def walk(self, value: object, under: str = "", parents: tuple[int, ...] = ()) -> Any:
        """`under` is the secret name, if any, of a field that holds this value."""
        value = self._plain(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return REDACTED if under and value else self.text(value)
        if isinstance(value, int | float):
            return self._number(value, under)
        if id(value) in parents or len(parents) >= DEEPEST:
            return "[cut: nested too deep]"
        parents = (*parents, id(value))
        if isinstance(value, Mapping):
            return self._mapping(value, under, parents)
        assert isinstance(value, list | tuple)
        if len(value) == 2 and isinstance(name := self._plain(value[0]), str):
            # A header list holds (name, value) pairs.
            return [self.walk(name, under), self.walk(value[1], self._field(name, under), parents)]
        kept = self._kept(len(value))
        items = [self.walk(item, under, parents) for item in value[:kept]]
        return items if kept == len(value) else [*items, f"[cut {len(value) - kept} items]"]

    def _mapping(self, value: Mapping[Any, Any], under: str, parents: tuple[int, ...]) -> Any:
        kept = self._kept(len(value))
        result: dict[str, Any] = {}
        for key, item in islice(value.items(), kept):
            name = str(self._plain(key))
            shown = self.text(name)
            # Two keys that redact alike must not overwrite each other.
            unique = shown if shown not in result else self.text(f"#{len(result)} {shown}")
            result[unique] = self.walk(item, self._field(name, under), parents)
        if kept < len(value):
            result["[cut]"] = f"{len(value) - kept} items"
        return result

    def _number(self, value: float, under: str) -> Any:
        if isinstance(value, int) and value.bit_length() > 64:
            return self.text(hex(value) if value.bit_length() > 4096 else str(value))
        if under and is_secret_name(under, NUMERIC_SECRET_NAME):
            return REDACTED
        shown = self.text(str(value))
        return value if math.isfinite(value) and REDACTED not in shown else shown

    def _kept(self, count: int) -> int:
        """Room is left for the note, so that a second pass cuts nothing."""
        return count if self.most_items is None or count <= self.most_items else self.most_items - 1

    @staticmethod
    def _field(name: str, under: str) -> str:
        return name if is_secret_name(name) else under

    def _plain(self, value: object) -> object:
        if isinstance(value, Enum):
            return self._plain(value.value)
        if value is None or isinstance(value, str | int | float | list | tuple | Mapping):
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value).decode("utf-8", "backslashreplace")
        if isinstance(value, PurePath):
            return describe_path(Path(value), self.root)
        if isinstance(value, Set):
            return sorted(value, key=repr)
        if isinstance(value, BaseException):
            return f"{type(value).__name__}: {value}"
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        if hasattr(value, "model_dump") and not isinstance(value, type):
            return value.model_dump()
        return str(value)
