"""What the check calls: the author's `plugin.cases.json`, then examples, then samples."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Base64Bytes, Field

from qarig.core import schema_samples
from qarig.core.documents.reading import read_document
from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError, suggest
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.packages.manifest import HandlerSpec, InnerPath, Version
from qarig.plugin_platform.packages.schemas import Schema

CASES = "plugin.cases.json"
_MESSAGE = {"conversationKey": "room", "senderKey": "someone", "text": "hello", "isSelf": False}

Origin = Literal["author", "schema", "guess"]
"""Who vouches for an input: the author, the input schema, or nobody."""


class Answer(Section):
    url: str
    method: str = "*"
    status: int = 200
    data: Any = Field(None, alias="json")
    body: str | None = None
    base64: Base64Bytes | None = None


class Case(Section):
    key: str
    input: Any = None
    output: Any = None


class Upgrade(Section):
    """What an installation of an earlier version held."""

    from_version: Version = Field(alias="from")
    storage: dict[InnerPath, Any] = Field(default_factory=dict)
    config: dict[str, Any] = Field(default_factory=dict)


class Cases(Section):
    schema_version: Literal[1] = 1
    config: dict[str, Any] = Field(default_factory=dict)
    dictionaries: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)
    http: tuple[Answer, ...] = ()
    calls: tuple[Case, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()


class Planned(NamedTuple):
    kind: str
    spec: HandlerSpec
    input: Any
    origin: Origin
    case: Case | None = None


def handlers(package: Descriptor) -> list[tuple[str, HandlerSpec]]:
    """Tasks come first, as they do at a bootstrap."""
    kinds = ("tasks", "operations", "events")
    return [(kind, spec) for kind in kinds for spec in getattr(package.manifest, kind)]


def samples(schema: dict[str, Any]) -> list[Any]:
    """Up to two values that meet the schema: with what it requires, and with all it allows."""
    return [made for made in schema_samples.samples(schema) if not Schema(schema).breach(made)]


def read_cases(package: Descriptor) -> Cases:
    if not (package.root / CASES).exists():
        return Cases()
    document = read_document(package.root / CASES)
    cases, keys = document.parse(Cases), [spec.key for _, spec in handlers(package)]
    for index, case in enumerate(cases.calls):
        if case.key not in keys:
            problem = f"the manifest has no key {case.key!r}; {suggest(case.key, keys)}"
            raise UsageError(document.describe(["calls", index, "key"], problem))
    return cases


def plan(package: Descriptor, cases: Cases) -> Iterator[Planned]:
    known = handlers(package)
    for case in cases.calls:
        kind, spec = next(handler for handler in known if handler[1].key == case.key)
        yield Planned(kind, spec, case.input, "author", case)
    for kind, spec in known:
        schema = getattr(spec, "input_schema", None)
        if any(case.key == spec.key for case in cases.calls):
            continue
        if schema and schema.get("examples"):
            yield from (Planned(kind, spec, value, "author") for value in schema["examples"])
        elif schema and (made := samples(schema)):
            origin: Origin = "schema" if made != [{}] or "properties" in schema else "guess"
            yield from (Planned(kind, spec, value, origin) for value in made)
        elif getattr(spec, "event_name", None) == "message":
            yield Planned(kind, spec, _MESSAGE, "schema")
        elif not schema:
            yield Planned(kind, spec, {}, "schema" if kind == "tasks" else "guess")
