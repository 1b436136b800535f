"""Makes values that fit a JSON Schema."""

import contextlib
import math
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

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
# Code that is given a sample may well connect to it.
_UNREACHABLE_FORMATS = _FORMATS | {
    name: _FORMATS[name].replace(".com", ".invalid") for name in ("email", "hostname", "uri")
}
_TYPE_BY_KEYWORD = {"properties": "object", "items": "array", "prefixItems": "array"}
_TYPE_BY_KEYWORD |= {"required": "object", "minimum": "number", "maximum": "number"}
_ALPHABET = (
    string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation + " "
)
_LONGEST_MATCH = 10_000
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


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


@dataclass
class _Sampler:
    root: dict[str, Any]
    hints: Sequence[str] = ()
    formats: Mapping[str, str] = field(default_factory=lambda: _FORMATS)
    optional: bool = True
    """Whether objects get the properties that they do not require."""
    choice: int | None = None
    """The index to take from `examples`, `enum` and the booleans. Also turns `default` on."""
    made: int = 0

    def sample(self, variant: int = 0) -> Any:
        try:
            untyped = not self.root.keys() & {"type", "$ref", "allOf", "anyOf", "oneOf"}
            as_object = not self.root or (untyped and self.choice is not None)
            root = self.root | {"type": "object"} if as_object else self.root
            return self.make(root, variant, 0, ())
        except _TooDeepError:
            raise ValueError("no finite value fits it") from None
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            re.error,
        ) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from None

    def make(self, schema: Any, variant: int, depth: int, refs: tuple[str, ...]) -> Any:
        self.made += 1
        if self.made > _MOST_VALUES:
            raise ValueError(f"an instance would have over {_MOST_VALUES:,} values")
        if depth > _DEEPEST:
            raise _TooDeepError
        schema, refs = self.flatten({} if schema is True else schema, refs)
        if "const" in schema:
            return schema["const"]
        if self.choice is not None:
            if "default" in schema:
                return schema["default"]
            if choices := schema.get("examples") or schema.get("enum"):
                return choices[self.choice]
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
                return variant % 2 == 0 if self.choice is None else (False, True)[self.choice]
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
        names = list(dict.fromkeys([*required, *(properties if self.optional else ())]))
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
        if schema.get("format") in self.formats:
            return self.formats[schema["format"]]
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


def _in_set(char: str, members: list[Any]) -> bool:
    inside, negated = False, False
    for operation, value in members:
        match str(operation):
            case "NEGATE":
                negated = True
            case "LITERAL":
                inside |= ord(char) == value
            case "RANGE":
                inside |= value[0] <= ord(char) <= value[1]
            case "CATEGORY":
                found = re.match(_CATEGORIES[str(value).rpartition("_")[2]], char) is not None
                inside |= found != ("NOT" in str(value))
    return inside != negated


def _matching(parsed: Any, extra: int) -> str:
    text = ""
    for operation, value in parsed:
        match str(operation):
            case "LITERAL":
                text += chr(value)
            case "NOT_LITERAL" | "ANY":
                text += "b" if value == ord("a") else "a"
            case "IN":
                own = [chr(v[0] if isinstance(v, tuple) else v or 0) for _, v in value]
                text += next((char for char in [*_ALPHABET, *own] if _in_set(char, value)), "")
            case "BRANCH":
                text += _matching(value[1][0], extra)
            case "SUBPATTERN":
                text += _matching(value[3], extra)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                once = _matching(value[2], extra)
                text += once * min(value[0] + extra, value[1], _LONGEST_MATCH // max(len(once), 1))
    return text[:_LONGEST_MATCH]


def matching_text(pattern: str, shortest: int) -> str:
    """A text that matches a regular expression. Lookarounds and back-references are ignored."""
    # Private, so any Python may change it. Only this function and its helpers read its tree.
    from re import _parser  # type: ignore[attr-defined]

    parsed = _parser.parse(re.sub(r"\\p\{L\w?\}", "a", pattern))
    for extra in (*range(64), shortest):
        if len(text := _matching(parsed, extra)) >= max(shortest, 1):
            break
    return text


def instance_of(schema: dict[str, Any], *, variant: int = 0, hints: Sequence[str] = ()) -> Any:
    """A value with every property. Raises `ValueError` if the schema is broken or none fits.

    Different variants differ where the schema lets them. Free strings come from `hints`.
    """
    return _Sampler(schema or {}, hints).sample(variant)


def samples(schema: dict[str, Any]) -> list[Any]:
    """Up to two inputs for an operation: with what the schema requires, and with all it allows.

    The schema's own `default` and `examples` come first. A broken schema gives none. Keywords such
    as `not` and `if` are ignored, so validate what you get.
    """
    found: list[Any] = []
    for optional, choice in ((False, 0), (True, -1)):
        with contextlib.suppress(ValueError):
            value = _Sampler(schema, ["sample"], _UNREACHABLE_FORMATS, optional, choice).sample()
            if value not in found:
                found.append(value)
    return found
