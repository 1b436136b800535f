"""The base of every typed table that users write: config, policy, rules, journeys."""

import types
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from qarig.core.errors import suggest


def normalize_key(name: str) -> str:
    """`allowedHosts`, `allowed-hosts` and `ALLOWED_HOSTS` are one key."""
    return name.strip().lower().replace("_", "").replace("-", "")


def leaf_types(annotation: Any) -> Iterator[Any]:
    """The types inside unions, lists and tuples."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from leaf_types(get_args(annotation)[0])
    elif origin in (Union, types.UnionType, list, tuple, set, frozenset):
        for argument in get_args(annotation):
            yield from leaf_types(argument)
    else:
        yield annotation


def is_sequence(annotation: Any) -> bool:
    if get_origin(annotation) in (Union, types.UnionType):
        return all(is_sequence(a) for a in get_args(annotation) if a is not type(None))
    return get_origin(annotation) in (list, tuple, set, frozenset)


def _tidy(value: Any, annotation: Any) -> Any:
    """Choices in any letter case, and one text where a list of them is expected."""
    leaves = list(leaf_types(annotation))
    choices = {
        str(choice).lower(): choice
        for leaf in leaves
        if get_origin(leaf) is Literal and str not in leaves
        for choice in get_args(leaf)
    }
    if isinstance(value, str) and is_sequence(annotation):
        value = [value]
    if choices and isinstance(value, list):
        return [choices.get(v.strip().lower(), v) if isinstance(v, str) else v for v in value]
    return choices.get(value.strip().lower(), value) if isinstance(value, str) else value


class Section(BaseModel):
    """A frozen table whose keys read in any spelling. An unknown key names the nearest known."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        populate_by_name=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def field_for(cls, key: str) -> str | None:
        """The field that a key, as a user spelled it, stands for."""
        if key in cls.model_fields:
            return key
        for name, field in cls.model_fields.items():
            if normalize_key(key) in (normalize_key(name), normalize_key(field.alias or name)):
                return name
        return None

    @model_validator(mode="before")
    @classmethod
    def _read_any_spelling(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy: dict[str, Any] = {}
        seen = set()
        for key, value in data.items():
            name = cls.field_for(str(key))
            if name is None and cls.model_config.get("extra") == "forbid":
                known = [field.alias or name for name, field in cls.model_fields.items()]
                context = {"key": key, "hint": suggest(str(key), known)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'; {hint}", context)
            if name in seen:
                raise PydanticCustomError("unknown_key", "'{key}' is set twice", {"key": key})
            if name is None:
                tidy[key] = value
                continue
            seen.add(name)
            field = cls.model_fields[name]
            # Errors name the key that pydantic was given, so an alias that was written stays.
            written = (
                field.alias
                if field.alias and normalize_key(field.alias) == normalize_key(str(key))
                else name
            )
            tidy[written] = _tidy(value, field.annotation)
        return tidy
