"""Reads a request's JSON, and names the place of whatever has the wrong type."""

from collections.abc import Mapping
from typing import Any, TypeVar

from qarig.model_fake.datamodel import ApiError

T = TypeVar("T")
Types = Mapping[str, tuple[type, ...]]

NUMBER = (int, float)
COMMON_KINDS = {
    *("text", "image_url", "file", "refusal", "function_call", "tool_call"),
    *("input_text", "input_image", "input_file", "output_text"),
    *("image", "document", "thinking", "tool_use", "tool_result", "tool-call", "tool-result"),
}
"""Each belongs to one vendor and role. Anywhere else it is a mistake, and no new kind."""
_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class Fields:
    """One JSON object. When not `strict`, a missing required field reads as empty."""

    __slots__ = ("data", "path", "strict")

    def __init__(self, data: Any, path: str, strict: bool) -> None:
        self.data: dict[str, Any] = data
        self.path, self.strict = path, strict
        if type(data) is not dict:
            raise _wrong_type(path or "the body", data, (dict,))

    def place(self, name: str) -> str:
        return ".".join(filter(None, (self.path, name)))

    def invalid(self, name: str, problem: str) -> ApiError:
        return ApiError(f"{self.place(name)}: {problem}", param=self.place(name))

    def raw(self, name: str) -> Any:
        return self.data.get(name)

    def get(self, name: str, kind: type[T]) -> T | None:
        value: T | None = self.raw(name)
        if value is None or type(value) is kind:
            return value
        raise _wrong_type(self.place(name), value, (kind,))

    def need(self, name: str, kind: type[T]) -> T:
        if (value := self.get(name, kind)) is not None:
            return value
        if self.strict:
            raise self.invalid(name, "Field required")
        return kind()

    def choice(self, name: str, *choices: str, default: str | None = None) -> str:
        value = self.get(name, str) or default
        if value not in choices:
            raise self.invalid(name, f"expected one of {', '.join(choices)}, but got {value!r}")
        return value

    def kind(self, *known: str) -> str:
        """The `type` of a block or item. An unknown one may be new, so it is let through."""
        if (kind := self.need("type", str)) in COMMON_KINDS and kind not in known and self.strict:
            raise self.invalid("type", f"expected one of {', '.join(known)}, but got {kind!r}")
        return kind

    def count(self, name: str) -> int | None:
        if (value := self.get(name, int)) is not None and value < 1:
            raise self.invalid(name, "must be at least 1")
        return value

    def strings(self, name: str) -> list[str]:
        values = self.get(name, list) or []
        for index, value in enumerate(values):
            if type(value) is not str:
                raise _wrong_type(f"{self.place(name)}[{index}]", value, (str,))
        return values

    def child(self, name: str, *, required: bool = False) -> "Fields":
        data = self.need(name, dict) if required else self.get(name, dict)
        return type(self)(data or {}, self.place(name), self.strict)

    def children(self, name: str, *, required: bool = False) -> "list[Fields]":
        items = (self.need(name, list) if required else self.get(name, list)) or []
        place, kind = self.place(name), type(self)
        return [kind(item, f"{place}[{index}]", self.strict) for index, item in enumerate(items)]

    def check(self, types: Types) -> None:
        """For fields that the fake does not use, but that the vendor would refuse."""
        for name, value in self.data.items():
            if name in types and value is not None and type(value) not in types[name]:
                raise _wrong_type(self.place(name), value, types[name])

    def within(self, name: str, low: float, high: float) -> None:
        value = self.raw(name)
        if self.strict and type(value) in NUMBER and not low <= value <= high:
            raise self.invalid(name, f"must be from {low} to {high}")


def _wrong_type(place: str, value: object, kinds: tuple[type, ...]) -> ApiError:
    wanted = " or ".join(_NAMES[kind] for kind in kinds)
    return ApiError(f"{place}: expected {wanted}, but got {_NAMES[type(value)]}", param=place)
