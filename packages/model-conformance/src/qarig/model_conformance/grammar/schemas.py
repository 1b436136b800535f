"""What a JSON schema says, apart from how it is spelled."""

import json
from collections.abc import Iterator

from qarig.model_conformance.protocol.parser import obj, objs, string

Fact = tuple[str, str, str]
"""A place in the value, a keyword, and the keyword's value as JSON."""

_UNIONS = ("anyOf", "oneOf", "allOf")
_INNER = ("items", "additionalProperties", "propertyNames")
_NO_MEANING = ("$schema", "$defs", "definitions", "title", "propertyOrdering", "encrypted")
_IN_GOOGLES_FORM = ("type", "description", "required", "enum")


def _facts(schema: object, root: object, at: str, seen: tuple[str, ...]) -> Iterator[Fact]:
    for key, value in obj(schema).items():
        if key == "$ref" and value not in seen:
            target = root
            for step in string(value).split("/")[1:]:
                target = obj(target).get(step)
            yield from _facts(target, root, at, (*seen, value))
        elif key in _UNIONS:
            for choice in objs(value):
                yield from _facts(choice, root, at, seen)
        elif key == "properties":
            for name, inner in obj(value).items():
                yield at, "properties", json.dumps(name)
                yield from _facts(inner, root, f"{at}.{name}", seen)
        elif key in _INNER and isinstance(value, dict):
            yield from _facts(value, root, f"{at}[{key}]", seen)
        elif key == "nullable" and value:
            yield at, "type", '"null"'
        elif key in ("type", "required", "enum", "const"):
            for each in value if isinstance(value, list) else [value]:
                yield at, "enum" if key == "const" else key, json.dumps(each)
        elif key not in (*_NO_MEANING, "$ref") and value is not None:
            yield at, key, json.dumps(int(value) if value == 0 and key != "default" else value)


def schema_change(sent: object, arrived: object, *, to_google: bool) -> str | None:
    """What was lost. Inlining a `$ref` loses nothing, and Google's form has few keywords."""
    before, after = (set(_facts(schema, schema, "", ())) for schema in (sent, arrived))
    if to_google:
        after = {(at, key, v.lower() if key == "type" else v) for at, key, v in after}
        before = {
            (at, key, value)
            for at, key, value in before
            if key in _IN_GOOGLES_FORM and value[0] == '"' and "[additional" not in at
            if "[propertyNames" not in at
        }
    if lost := before - after:
        if "$defs" in obj(sent) and "$ref" in str(arrived) and "$defs" not in obj(arrived):
            return "loses `$defs`, which its `$ref` points to"
        return "loses " + ", ".join(sorted({f"`{key}`" for _, key, _ in lost}))
    known = {at for at, _, _ in before}
    if any(key == "required" and at in known for at, key, _ in after - before):
        return "now requires a property that was optional"
    return None
