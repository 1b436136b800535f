"""Makes a value that fits a JSON Schema."""

import math
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from qarig.model_fake.mind.patterns import matching_text
from qarig.model_fake.neutral import ApiError

_DEEPEST = 24
_MOST_VALUES = 20_000
_LONGEST_STRING = 100_000
_FORMATS = {
    "date-time": "2026-01-02T03:04:05Z",
    "date": "2026-01-02",
    "time": "03:04:05Z",
    "duration": "PT1H",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "uuid4": "123e4567-e89b-42d3-a456-426614174000",
}
_TYPE_BY_KEYWORD = {"properties": "object", "items": "array", "prefixItems": "array"}
_TYPE_BY_KEYWORD |= {"required": "object", "minimum": "number", "maximum": "number"}


class _TooDeepError(Exception):
    """This branch only leads back to itself."""


def _merge(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    merged = first | second
    if "properties" in first and "properties" in second:
        a, b = first["properties"], second["properties"]
        merged["properties"] = a | b | {k: {"allOf": [a[k], b[k]]} for k in a if k in b}
    if "required" in merged:
        merged["required"] = [*first.get("required", []), *second.get("required", [])]
    return merged


class _Maker:
    def __init__(self, root: dict[str, Any], hints: Sequence[str]) -> None:
        self.root, self.hints, self.made = root, hints, 0

    def make(self, schema: Any, variant: int, depth: int, refs: tuple[str, ...]) -> Any:
        self.made += 1
        if self.made > _MOST_VALUES:
            raise ValueError(f"an instance would have over {_MOST_VALUES:,} values")
        if depth > _DEEPEST:
            raise _TooDeepError
        schema, refs = self.flatten({} if schema is True else schema, refs)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return schema["enum"][variant % len(schema["enum"])]
        if branches := self.branches(schema):
            for branch in branches[:-1]:
                try:
                    return self.make(branch, variant, depth + 1, refs)
                except _TooDeepError:
                    continue
            return self.make(branches[-1], variant, depth + 1, refs)
        implied = next((t for k, t in _TYPE_BY_KEYWORD.items() if k in schema), "string")
        match schema.get("type", implied).lower():
            case "object":
                return self.object(schema, variant, depth + 1, refs)
            case "array":
                return self.array(schema, variant, depth + 1, refs)
            case "string":
                return self.string(schema, variant)
            case "integer" | "number" as kind:
                return _number(schema, variant, whole=kind == "integer")
            case "boolean":
                return variant % 2 == 0
            case "null":
                return None
        raise ValueError(f"unknown type {schema['type']!r}")

    def flatten(self, schema: Any, refs: tuple[str, ...]) -> tuple[dict[str, Any], tuple[str, ...]]:
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        parts = list(schema.get("allOf", []))
        if ref := schema.get("$ref"):
            if ref in refs:
                raise _TooDeepError
            refs, target = (*refs, ref), self.root
            for step in ref.split("/")[1:]:
                name = unquote(step).replace("~1", "/").replace("~0", "~")
                target = target[int(name) if isinstance(target, list) else name]
            parts.append(target)
        for part in parts:
            flat, refs = self.flatten(part, refs)
            rest = _merge(flat, rest)
        return rest, refs

    @staticmethod
    def branches(schema: dict[str, Any]) -> list[Any]:
        """The alternatives, with `null` last: it fits, but exercises nothing."""
        key = next((key for key in ("anyOf", "oneOf") if key in schema), None)
        rest = {name: value for name, value in schema.items() if name != key}
        if key:
            options = schema[key]
        elif isinstance(schema.get("type"), list):
            options = [{"type": kind} for kind in rest.pop("type")]
        else:
            return []
        options = sorted(options, key=lambda option: option.get("type") == "null")
        return [_merge(rest, option) for option in options]

    def object(self, schema: Any, variant: int, depth: int, refs: tuple[str, ...]) -> Any:
        required, properties = schema.get("required") or [], schema.get("properties") or {}
        if not all(isinstance(name, str) for name in required):
            raise ValueError("`required` must list names")
        other = schema.get("additionalProperties") or {}
        names = list(dict.fromkeys([*required, *properties]))
        names += [f"key{n}" for n in range(len(names), min(schema.get("minProperties", 0), 1000))]
        value = {}
        for name in names[: schema.get("maxProperties")]:
            try:
                if properties.get(name) is not False:
                    value[name] = self.make(properties.get(name, other), variant, depth, refs)
            except _TooDeepError:
                if name in required:
                    raise
        return {name: value[name] for name in [*properties, *value] if name in value}

    def array(self, schema: Any, variant: int, depth: int, refs: tuple[str, ...]) -> Any:
        items, least = schema.get("items", {}), int(schema.get("minItems", 0))
        fixed = items if isinstance(items, list) else schema.get("prefixItems", [])
        count = min(max(least, len(fixed), 1), int(schema.get("maxItems", _MOST_VALUES + 1)))
        try:
            return [
                self.make(fixed[i] if i < len(fixed) else items, variant + i, depth, refs)
                for i in range(count)
            ]
        except _TooDeepError:
            if least:
                raise
            return []

    def string(self, schema: Any, variant: int) -> str:
        least, most = int(schema.get("minLength", 0)), int(schema.get("maxLength", _LONGEST_STRING))
        if least > _LONGEST_STRING:
            raise ValueError(f"minLength is over {_LONGEST_STRING:,}")
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        if "pattern" in schema:
            return matching_text(schema["pattern"], least)
        if variant < len(self.hints):
            text = self.hints[variant]
        else:
            text = f"{variant + 1} example" if variant else "example"
        return text.ljust(least, "x")[:most]


def _number(schema: dict[str, Any], variant: int, *, whole: bool) -> float:
    def bound(name: str, default: float) -> tuple[float, bool]:
        exclusive = schema.get(f"exclusive{name.title()}")
        if exclusive is None or isinstance(exclusive, bool):
            return schema.get(name, default), bool(exclusive)
        return exclusive, True

    (low, above), (high, below) = bound("minimum", -math.inf), bound("maximum", math.inf)
    step = schema.get("multipleOf", 1)
    start = math.ceil(min(max(1, low), high) / step)
    candidates = [(start + n) * step for n in (variant, *range(12), *range(-1, -12, -1))]
    for number in [*candidates, (low + high) / 2]:
        inside = (number > low if above else number >= low) and (
            number < high if below else number <= high
        )
        if inside and (not whole or number == int(number)):
            return int(number) if number == int(number) and abs(number) < 1 << 63 else float(number)
    raise ValueError("no number fits its bounds")


def instance_of(schema: dict[str, Any], *, variant: int = 0, hints: Sequence[str] = ()) -> Any:
    """Different variants differ where the schema lets them. Free strings come from `hints`."""
    try:
        return _Maker(schema, hints).make(schema or {"type": "object"}, variant, 0, ())
    except _TooDeepError:
        raise ApiError("Invalid schema: no finite value fits it") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, re.error) as error:
        raise ApiError(f"Invalid schema: {type(error).__name__}: {error}") from None
