"""Turns any Python value into bounded, redacted JSON data."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from enum import Enum
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from qarig.core.sanitize.events import SplitSecrets
from qarig.core.sanitize.innocent import is_innocent
from qarig.core.sanitize.literals import encode
from qarig.core.sanitize.matcher import compile_pattern, replace_spans
from qarig.core.sanitize.paths import describe_path
from qarig.core.sanitize.rules import NUMERIC_SECRET_NAME, REDACTED, SECRET_NAME, Span

DEEPEST = 64
_LOOK_AHEAD = 2048
"""Items past a list's cut that are still searched, for the rest of a secret that starts before."""
_SCORES = ("logprob", "logProbability", "prob")
_SCHEMA_WORDS = ("type", "title", "description", "format")
_compiled = cache(compile_pattern)


@lru_cache(maxsize=4096)
def is_secret_name(name: str, pattern: str = SECRET_NAME) -> bool:
    return _compiled(pattern).fullmatch(encode(name[-128:])) is not None


def secret_field(name: str, value: object, beside: Mapping[Any, Any], under: str) -> str:
    """The secret name, if any, that a field's value stands under. `beside` holds the field."""
    if not is_secret_name(name):
        described = under and name in _SCHEMA_WORDS and beside.get("type") == "string"
        return "" if described else under
    if isinstance(value, Mapping) and any(score in value for score in _SCORES):
        return under
    scored = any(score in beside for score in _SCORES)
    innocent = isinstance(value, str) and is_innocent(name, encode(value), scored=scored)
    return under if innocent else name


@dataclasses.dataclass
class _Text:
    """A string of the value, with the parts of split secrets that were found in it."""

    text: str
    hidden: bool
    spans: list[Span] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Items:
    """The first items of a list or a mapping, and how many it has."""

    items: Any
    count: int


def _texts(node: object, path: tuple[object, ...] = ()) -> Iterator[tuple[object, _Text]]:
    """Each string in a list's item, with a path that is the same for the pieces of one text."""
    if isinstance(node, _Text):
        yield path, node
    elif isinstance(node, _Items):
        is_list = isinstance(node.items, list)
        index = None if is_list else node.items.get("index")
        path = (*path, index if isinstance(index, int) else 0)
        for key, item in enumerate(node.items) if is_list else node.items.items():
            yield from _texts(item, (*path, key))


@dataclasses.dataclass(frozen=True)
class ValueWalker:
    """It reads the value first, so that a secret is found before the list that it spans is cut."""

    text: Callable[[str], str]
    split: SplitSecrets
    most_items: int | None
    root: Path

    def redact(self, value: object) -> Any:
        return self._write(self._read(value, "", ()))

    def _read(self, value: object, under: str, parents: tuple[int, ...], key: str = "") -> object:
        """`under` is the secret name, if any, of a field that holds this value."""
        value = self._plain(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return _Text(value, hidden=bool(under and value))
        if isinstance(value, int | float):
            return self._number(value, under)
        if id(value) in parents or len(parents) >= DEEPEST:
            return "[cut: nested too deep]"
        parents = (*parents, id(value))
        if isinstance(value, Mapping):
            fields: dict[str, object] = {}
            for raw, item in islice(value.items(), self._kept(len(value))):
                name = str(self._plain(raw))
                shown = self.text(name)
                # Two keys that redact alike must not overwrite each other.
                shown = shown if shown not in fields else self.text(f"#{len(fields)} {shown}")
                secret = secret_field(name, item, value, under)
                fields[shown] = self._read(item, secret, parents, name)
            return _Items(fields, len(value))
        assert isinstance(value, list | tuple)
        unders = [under] * min(len(value), self._kept(len(value)) + _LOOK_AHEAD)
        if (
            len(value) == 2
            and key != "required"
            and isinstance(first := self._plain(value[0]), str)
        ):
            # A header list holds (name, value) pairs.
            unders[1] = secret_field(first, value[1], {}, under)
        items = [self._read(*pair, parents) for pair in zip(value, unders, strict=False)]
        if len(items) > 1:
            self._mark_split_secrets(items)
        return _Items(items, len(value))

    def _mark_split_secrets(self, items: list[object]) -> None:
        by_path: dict[object, list[_Text]] = defaultdict(list)
        for item in items:
            for path, piece in _texts(item):
                by_path[path].append(piece)
        for pieces in by_path.values():
            if len(pieces) > 1:
                texts = [encode(piece.text) for piece in pieces]
                for number, span in self.split.in_items(texts):
                    pieces[number].spans.append(span)

    def _write(self, node: object) -> Any:
        if isinstance(node, _Text):
            if node.hidden or not node.spans:
                return REDACTED if node.hidden else self.text(node.text)
            safe = replace_spans(encode(node.text), node.spans)
            return self.text(safe.decode("utf-8", "replace"))
        if not isinstance(node, _Items):
            return node
        left = node.count - (kept := self._kept(node.count))
        if isinstance(node.items, list):
            return [*map(self._write, node.items[:kept]), *[f"[cut {left} items]"] * bool(left)]
        fields = {name: self._write(item) for name, item in node.items.items()}
        return fields | {"[cut]": f"{left} items"} if left else fields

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
