"""What `plugin.json` declares."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from qarig.core.documents.sections import normalize_key
from qarig.core.sanitize import excerpt
from qarig.plugin_platform.packages.schemas import require_schema

Permission = Literal[
    "asset.read",
    "plugin.config.read",
    "plugin.config.write",
    "plugin.storage.read",
    "plugin.storage.write",
    "bot.command.read",
    "bot.event.receive",
    "bot.reply",
    "runtime.http",
]

KEY_PATTERN = "[a-z][a-z0-9-]{2,63}"
KEY_RULE = "3 to 64 of a-z, 0-9 and -, with a letter first"
_NUMBER = "(0|[1-9][0-9]*)"
_LABELS = r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*"


def _matching(pattern: str, expected: str) -> tuple[AfterValidator, WithJsonSchema]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{excerpt(text, 80)!r} is not {expected}")
        return text

    return AfterValidator(check), WithJsonSchema({"type": "string", "pattern": f"^{pattern}$"})


def _relative(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", text) or "\0" in text:
        raise ValueError(f"{text!r} must be a relative path inside the package")
    return str(path)


def _cron(text: str) -> str:
    if len(fields := text.split()) != 5:
        raise ValueError(f"{text!r} must have five fields, such as '0 */6 * * *'")
    try:
        CronSim(text, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron expression: {error}") from None
    return " ".join(fields)


def _whole(value: object) -> object:
    """JSON does not tell 5000.0 from 5000."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


_REQUIREMENT = _matching(
    r"[A-Za-z0-9][A-Za-z0-9._-]*(\[[\w ,.-]*\])? *([<>=!~][\w<>=!~ ,.*+-]*)?(;[^\n]*)?",
    "a package's name with optional versions, as 'httpx>=0.27'",
)
_KEY = _matching(KEY_PATTERN, KEY_RULE)
_DOTTED = _matching(r"[a-z][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*", "dotted lower case, as 'a.b-c'")
_VERSION = _matching(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_LABELS})?(\+{_LABELS})?", "a semantic version, as 1.0.0"
)
Text = Annotated[str, StringConstraints(min_length=1)]
PluginKey = Annotated[str, _KEY[0], _KEY[1]]
DottedKey = Annotated[str, _DOTTED[0], _DOTTED[1]]
Version = Annotated[str, _VERSION[0], _VERSION[1]]
Requirement = Annotated[str, _REQUIREMENT[0], _REQUIREMENT[1]]
InnerPath = Annotated[Text, AfterValidator(_relative)]
Positive = Annotated[int, Field(gt=0, le=2**31 - 1, strict=True), BeforeValidator(_whole)]
Names = Annotated[tuple[str, ...], AfterValidator(_distinct)]
Permissions = Annotated[tuple[Permission, ...], AfterValidator(_distinct)]
JsonSchema = Annotated[dict[str, Any], AfterValidator(require_schema)]


class Part(BaseModel):
    """Unlike a `Section`, it goes on after an unknown key, so that all problems show at once."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        str_strip_whitespace=True,
        defer_build=True,
        json_schema_extra={"patternProperties": {"^(x-|\\$schema$)": {}}},
    )

    @classmethod
    def spellings(cls) -> dict[str, str]:
        return {
            normalize_key(name): field.alias or name for name, field in cls.model_fields.items()
        }

    @classmethod
    def respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """A field that is set twice keeps its second spelling, and so is refused as unknown."""
        known, tidy = cls.spellings(), dict[str, Any]()
        for key, value in data.items():
            name = known.get(normalize_key(key), key)
            if name != key and (name in data or name in tidy):
                if data.get(name) != value:
                    tidy[key] = value
            elif key != "$schema" and not key.startswith("x-"):
                tidy[name] = value
        return tidy

    @model_validator(mode="wrap")
    @classmethod
    def _any_spelling(cls, data: Any, validate: Callable[[Any], Any]) -> Any:
        return validate(cls.respell(data) if isinstance(data, dict) else data)


class RuntimeSpec(Part):
    timeout_ms: Positive
    memory_mb: Positive
    max_concurrency: Positive
    worker_type: Literal["thread", "node-worker", "child-process"] = "child-process"
    config_keys: Names = ()


class HandlerSpec(Part):
    key: DottedKey
    handler_name: Text
    name: str | None = None
    description: str | None = None


class OperationSpec(HandlerSpec):
    timeout_ms: Positive
    aliases: Names = ()
    permissions: Permissions | None = None
    input_schema: JsonSchema | None = None
    output_schema: JsonSchema | None = None


class EventSpec(HandlerSpec):
    event_name: Text


class TaskSpec(HandlerSpec):
    timeout_ms: Positive
    default_cron: Annotated[str, AfterValidator(_cron)]
    enabled: bool = True
    permissions: Permissions | None = None


class FileSpec(Part):
    path: InnerPath
    key: str | None = None
    name: str | None = None
    version: str | None = None
    description: str | None = None


class Manifest(Part):
    """The manifest of a plugin package."""

    key: PluginKey
    version: Version
    entry: InnerPath
    runtime: RuntimeSpec
    min_api_sdk_version: Version = "1.0.0"
    name: str | None = None
    description: str | None = None
    author: str | None = None
    license: str | None = None
    homepage: str | None = None
    legacy_aliases: Names = ()
    permissions: Permissions = ()
    config_schema: JsonSchema | None = None
    operations: tuple[OperationSpec, ...] = ()
    events: tuple[EventSpec, ...] = ()
    tasks: tuple[TaskSpec, ...] = ()
    assets: tuple[FileSpec, ...] = ()
    migrations: tuple[FileSpec, ...] = ()
    dependencies: tuple[Requirement, ...] = ()

    @classmethod
    def spellings(cls) -> dict[str, str]:
        return super().spellings() | {"pluginkey": "key"}

    @property
    def config_properties(self) -> dict[str, Any]:
        return dict((self.config_schema or {}).get("properties", {}))

    @property
    def config_keys(self) -> tuple[str, ...]:
        """The keys that the package may read."""
        return _distinct((*self.runtime.config_keys, *self.config_properties))

    def grants(self, spec: HandlerSpec | None) -> frozenset[str]:
        """A handler's own permissions narrow the package's, and never widen them."""
        own = getattr(spec, "permissions", None)
        return frozenset(name for name in self.permissions if own is None or name in own)

    def to_json(self) -> dict[str, Any]:
        """The normal form, which parses to an equal manifest."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
