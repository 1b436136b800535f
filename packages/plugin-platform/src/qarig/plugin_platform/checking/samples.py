"""Inputs for an operation whose author gave none."""

import contextlib
from typing import Any

from qarig.plugin_platform.packages.schemas import Schema

_DEEPEST = 8
_LONGEST = 1000
_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "email": "someone@example.invalid",
    "uri": "https://example.invalid/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


class _Sampler:
    def __init__(self, root: dict[str, Any], *, full: bool) -> None:
        self._root, self._full = root, full

    def make(self, schema: Any, depth: int = 0) -> Any:
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return "sample"
        if merged := self._merged(schema):
            return self.make(merged, depth + 1)
        for keyword in ("const", "default"):
            if keyword in schema:
                return schema[keyword]
        if choices := schema.get("examples") or schema.get("enum"):
            return choices[-1 if self._full else 0]
        kind = schema.get("type", "object" if "properties" in schema or not depth else "string")
        kind = kind[0] if isinstance(kind, list) else kind
        if kind == "object":
            properties = schema.get("properties", {})
            optional = properties if self._full and depth < 3 else ()
            names = [*schema.get("required", ()), *optional]
            return {name: self.make(properties.get(name), depth + 1) for name in names}
        if kind == "array":
            count = min(max(schema.get("minItems", 0), int(depth < 3)), _LONGEST)
            items = [self.make(item, depth + 1) for item in schema.get("prefixItems", ())]
            return items or [self.make(schema.get("items"), depth + 1)] * count
        if kind in ("integer", "number"):
            low = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
            high = schema.get("maximum", schema.get("exclusiveMaximum", float("inf")) - 1)
            return min(max(schema.get("multipleOf", 1), low), high)
        if kind == "string":
            text = _FORMATS.get(schema.get("format", ""), "sample")[: schema.get("maxLength")]
            return text.ljust(min(schema.get("minLength", 0), _LONGEST), "x")
        return self._full if kind == "boolean" else None

    def _merged(self, schema: dict[str, Any]) -> dict[str, Any] | None:
        """The schema with one reference or choice resolved, if it has any."""
        keyword = next((k for k in ("$ref", "allOf", "anyOf", "oneOf") if k in schema), None)
        if keyword is None:
            return None
        if keyword == "$ref":
            target = self._root
            for name in schema["$ref"].split("/")[1:]:
                target = target[name]
            parts = [target]
        else:
            parts = schema[keyword] if keyword == "allOf" else schema[keyword][:1]
        merged = {name: value for name, value in schema.items() if name != keyword}
        for part in parts:
            merged |= part | {
                "properties": merged.get("properties", {}) | part.get("properties", {}),
                "required": [*merged.get("required", ()), *part.get("required", ())],
            }
        if not merged["properties"]:
            del merged["properties"]
        return merged


def samples(schema: dict[str, Any]) -> list[Any]:
    """Up to two values that meet the schema: with what it requires, and with all it allows."""
    found: list[Any] = []
    for full in (False, True):
        # An odd schema gives no sample, and its operation is reported as not called.
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            value = _Sampler(schema, full=full).make(schema)
            if value not in found and Schema(schema).breach(value) is None:
                found.append(value)
    return found
