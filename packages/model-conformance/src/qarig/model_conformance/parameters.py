"""The rules for a model's declared parameters, in contract version 2."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from qarig.model_conformance.contract import ModelInfo, Parameter

EFFORTS = ("low", "medium", "high", "xhigh", "max")
_STANDARD_ENUMS = {"effort": EFFORTS, "thinking": ("off", "on", "summarized")}
_STANDARD_TYPES = {"temperature": ("number", "integer"), "maxOutputTokens": ("integer",)}


def _is_number(value: object, *, whole: bool = False) -> bool:
    return type(value) is int or (not whole and type(value) is float and math.isfinite(value))


def _schema_problem(schema: Mapping[str, Any]) -> str | None:
    kind = schema.get("type")
    if "enum" in schema:
        values = schema["enum"]
        strings = isinstance(values, list | tuple) and all(isinstance(v, str) for v in values)
        if not strings or not values or kind not in (None, "string"):
            return "its enum must be a non-empty list of strings"
        return "its enum repeats a value" if len(set(values)) < len(values) else None
    if kind == "string":
        low, high = schema.get("minLength", 0), schema.get("maxLength")
    elif kind in ("number", "integer"):
        low, high = schema.get("minimum"), schema.get("maximum")
    else:
        return None if kind == "boolean" else f"the type {kind!r} is not allowed"
    if not all(_is_number(bound, whole=kind != "number") for bound in (low, high)):
        return f"a {kind} needs {'maxLength' if kind == 'string' else 'minimum and maximum'}"
    return "its lower bound is above its upper bound" if low > high else None


def _fits(value: Any, schema: Mapping[str, Any]) -> bool:
    if "enum" in schema:
        return value in schema["enum"]
    if schema["type"] == "boolean":
        return isinstance(value, bool)
    if schema["type"] == "string":
        low, high = schema.get("minLength", 0), schema["maxLength"]
        return isinstance(value, str) and low <= len(value) <= high
    number = _is_number(value, whole=schema["type"] == "integer")
    return number and schema["minimum"] <= value <= schema["maximum"]


def _problems(plugin: str, parameter: Parameter) -> Iterator[str]:
    key, schema = parameter.key, parameter.schema
    standard = key in _STANDARD_ENUMS or key in _STANDARD_TYPES
    if not standard and not re.fullmatch(rf"{re.escape(plugin)}\.\w[\w-]*", key):
        yield f"the key is not standard, so it must be {plugin}.<name>"
    if problem := _schema_problem(schema):
        yield problem
        return
    if (allowed := _STANDARD_ENUMS.get(key)) and not set(schema.get("enum", [None])) <= {*allowed}:
        yield f"it must be an enum of some of {', '.join(allowed)}"
    if key in _STANDARD_TYPES and schema.get("type") not in _STANDARD_TYPES[key]:
        yield f"it must be of type {_STANDARD_TYPES[key][0]}"
    if parameter.default is not None and not _fits(parameter.default, schema):
        yield f"the default {parameter.default!r} does not fit its schema"


def check_declared_parameters(plugin: str, models: Iterable[ModelInfo]) -> None:
    """Raise `AssertionError` with every problem, one to a line, as `<model id>: <reason>`."""
    found: list[str] = []
    for model in models:
        keys = Counter(parameter.key for parameter in model.parameters)
        found += [f"{model.id}: {key} is declared {n} times" for key, n in keys.items() if n > 1]
        for parameter in model.parameters:
            found += [f"{model.id}: {parameter.key}: {p}" for p in _problems(plugin, parameter)]
    if found:
        raise AssertionError("\n".join(found))


def thinking_replay_params(declarations: Iterable[Parameter]) -> dict[str, Any]:
    """The highest effort, `summarized` thinking or else `on`, and the other defaults."""
    preferred = {"effort": EFFORTS[::-1], "thinking": ("summarized", "on")}
    params = {}
    for parameter in declarations:
        offered = parameter.schema.get("enum", ())
        best = (value for value in preferred.get(parameter.key, ()) if value in offered)
        if (value := next(best, parameter.default)) is not None:
            params[parameter.key] = value
    return params
