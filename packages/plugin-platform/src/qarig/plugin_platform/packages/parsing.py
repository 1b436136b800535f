"""Reads a manifest, and finds all its problems at once."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from qarig.core.documents.positions import Location
from qarig.core.documents.reading import Document, dotted, read_document
from qarig.core.documents.sections import leaf_types, normalize_key
from qarig.core.errors import GuardError, UsageError, suggest
from qarig.core.policy.guards import path_inside
from qarig.core.sanitize import excerpt
from qarig.plugin_platform.errors import PackageError, Problem
from qarig.plugin_platform.packages.manifest import Manifest, Part, Permission

_LARGEST = 4 << 20
_MOST_SHOWN = 50
_Found = tuple[str, Location, str]
_KINDS = {"tuple_type": "a list", "model_type": "an object", "dict_type": "an object"}


def _model_at(place: Location) -> type[Part]:
    model: type[Part] = Manifest
    for name in (part for part in place if isinstance(part, str)):
        model = next(leaf_types(model.model_fields[name].annotation))
    return model


def _explain(error: ErrorDetails) -> _Found:
    place, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        name, known = str(place[-1]), _model_at(place[:-1]).spellings()
        if normalize_key(name) in known:
            return (
                "duplicate",
                place,
                f"{known[normalize_key(name)]!r} is set twice, to different values",
            )
        return "unknown_field", place, f"unknown field {name!r}; {suggest(name, known.values())}"
    if kind == "missing":
        return "missing", place, "this field is required"
    if kind == "literal_error" and "permissions" in place:
        name = excerpt(str(error["input"]), 80)
        hint = suggest(name, get_args(Permission))
        return "unknown_permission", place, f"unknown permission {name!r}; {hint}"
    if kind in _KINDS:
        return "invalid", place, f"must be {_KINDS[kind]}"
    return "invalid", place, error["msg"].removeprefix("Value error, ")


def _texts(table: dict[str, Any], kind: str, field: str) -> Iterator[tuple[Location, str]]:
    """One field of each item of a list, from data that may be wrong in other ways too."""
    items = table.get(kind)
    for index, item in enumerate(items if isinstance(items, list) else []):
        for name, value in item.items() if isinstance(item, dict) else ():
            if normalize_key(name) == field and isinstance(value, str):
                yield (kind, index, field), value.strip()


def _repeats(table: dict[str, Any]) -> Iterator[_Found]:
    for kind in ("operations", "events", "tasks"):
        seen: set[str] = set()
        for place, key in _texts(table, kind, "key"):
            if key in seen:
                yield "duplicate", place, f"the key {key!r} is used twice in {kind}"
            seen.add(key)


def _escapes(table: dict[str, Any], root: Path) -> Iterator[_Found]:
    paths = [*_texts(table, "assets", "path"), *_texts(table, "migrations", "path")]
    for place, path in [(("entry",), str(table.get("entry", "")).strip()), *paths]:
        try:
            path_inside(root, path.replace("\\", "/"))
        except GuardError:
            yield "outside_package", place, f"{path!r} leads outside the package"


def _parse(data: object, root: Path | None, document: Document | None) -> Manifest:
    found: list[_Found] = []
    if isinstance(data, dict):
        table = Manifest.respell(data)
        found += [*_repeats(table), *(_escapes(table, root) if root else ())]
    try:
        manifest = Manifest.model_validate(data)
        if not found:
            return manifest
    except ValidationError as error:
        places = {place for _, place, _ in found}
        found += [_explain(item) for item in error.errors() if item["loc"] not in places]
    lines = [
        document.describe(place, text) if document else f"{dotted(place) or 'manifest'}: {text}"
        for _, place, text in islice(found, _MOST_SHOWN)
    ]
    problems = [Problem(code, dotted(place), text) for code, place, text in found]
    raise PackageError("\n".join(lines), problems)


def parse_manifest(data: object) -> Manifest:
    """Normalize decoded JSON, or raise `PackageError`."""
    return _parse(data, None, None)


def read_manifest(path: Path | str) -> Manifest:
    """Read a manifest file. Its paths must stay in its folder once links are resolved."""
    path = Path(path)
    try:
        if not path.is_file():
            raise UsageError(f"{path} is missing, or is not a file")
        if path.stat().st_size > _LARGEST:
            raise UsageError(f"{path} is larger than the limit of {_LARGEST >> 20} MiB")
        document = read_document(path)
    except (UsageError, OSError) as error:
        raise PackageError(str(error), [Problem("unreadable", "", str(error))]) from None
    return _parse(document.data, path.parent, document)


def manifest_schema() -> dict[str, Any]:
    """The JSON Schema of `plugin.json`, for editors."""
    schema = Manifest.model_json_schema()
    schema["properties"]["pluginKey"] = schema["properties"]["key"]
    schema["required"].remove("key")
    schema["anyOf"] = [{"required": ["key"]}, {"required": ["pluginKey"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
