"""Names each field of a request by its path, to compare real requests with generated ones."""

from collections.abc import Iterator
from typing import Any

_SCHEMAS = ("parameters", "input_schema", "parametersJsonSchema", "schema")
_FREE_FORM = ("metadata", "client_metadata", "args", "response")

Field = tuple[str, Any, Any]
"""A path, the list or object that holds the value, and the value's index or key in it."""


def _schema_fields(schema: object) -> Iterator[Field]:
    for each in schema if isinstance(schema, list) else ():
        yield from _schema_fields(each)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield f"schema.{key}", schema, key
        named = key in ("properties", "$defs") and isinstance(value, dict)
        yield from _schema_fields(list(value.values()) if named else value)


def fields(data: object, path: str = "") -> Iterator[Field]:
    """An entry of a list is named by its role or type, as in `messages[user].content[text]`."""
    for index, entry in enumerate(data) if isinstance(data, list) else ():
        if isinstance(entry, dict):
            kind = entry.get("type", "message")
            inner = f"{path}[{entry.get('role', '') if kind == 'message' else kind}]"
            yield inner, data, index
            yield from fields(entry, inner)
    for key, value in data.items() if isinstance(data, dict) else ():
        yield (inner := f"{path}.{key}".lstrip(".")), data, key
        if key in _SCHEMAS:
            yield from _schema_fields(value)
        elif key not in _FREE_FORM and not inner.endswith("[tool_use].input"):
            yield from fields(value, inner)


def shapes(body: object) -> set[str]:
    return {path for path, _, _ in fields(body)}
