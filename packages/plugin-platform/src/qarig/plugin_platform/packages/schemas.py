"""The JSON Schemas in a manifest. No reference is ever fetched."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from qarig.core.documents.reading import dotted
from qarig.core.sanitize import excerpt

_LONGEST = 200


def as_json(value: Any) -> Any:
    """The value with its bytes as base64 text, as schemas, the admin API and `call` see it."""
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _dangling(resource: Any, resolver: Any) -> Iterator[str]:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        try:
            resolver.lookup(resource.contents["$ref"])
        except Unresolvable:
            yield resource.contents["$ref"]
    for inner in resource.subresources():
        yield from _dangling(inner, resolver.in_subresource(inner))


def require_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("not a JSON Schema: $schema must be text")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        place = dotted(list(error.path)) or "the top"
        raise ValueError(
            f"not a JSON Schema at {place}: {excerpt(error.message, _LONGEST)}"
        ) from None
    root = DRAFT202012.detect(schema).create_resource(schema)
    for reference in _dangling(root, Registry().resolver_with_root(root)):
        raise ValueError(f"the $ref {reference!r} does not lead to a part of this schema")
    return schema


class Schema:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def breach(self, value: object) -> str | None:
        """Where and how the value breaks the schema. It does not repeat the value."""
        try:
            error = best_match(self._validator.iter_errors(as_json(value)))
        except RecursionError:
            return "it, or the schema, is nested without end"
        if error is None:
            return None
        place = dotted(list(error.absolute_path)) or "the value"
        if error.validator in ("required", "additionalProperties", "dependentRequired"):
            return f"{place}: {excerpt(error.message, _LONGEST)}"
        return (
            f"{place} must meet {error.validator}: {excerpt(str(error.validator_value), _LONGEST)}"
        )
