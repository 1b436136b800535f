"""Turns the `Flag`s of a suite's settings into Typer parameters, and their values into keys."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from qarig.core.documents.sections import Section, is_sequence, leaf_types
from qarig.core.errors import UsageError
from qarig.core.suites.flags import Flag, flags_of


def _parameter(key: str, flag: Flag, annotation: Any) -> inspect.Parameter:
    leaves = list(leaf_types(annotation))
    kind: Any = next((k for k in (str, Path, float, int, bool) if k in leaves), str)
    if is_sequence(annotation) or get_origin(annotation) is dict:
        kind = list[kind]
    name = flag.name or key
    if flag.argument:
        kind = str if kind is Path else kind  # as a path, an empty argument would read as `.`
        declared = typer.Argument(metavar=flag.metavar, help=flag.help)
    else:
        declared = typer.Option(f"--{name.replace('_', '-')}", metavar=flag.metavar, help=flag.help)
    return inspect.Parameter(
        name.replace("-", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, declared],
    )


def parameters_of(model: type[Section]) -> list[inspect.Parameter]:
    flags = flags_of(model).items()
    return [_parameter(key, flag, model.model_fields[key].annotation) for key, flag in flags]


def keys_from(model: type[Section], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `parameters_of(model)`, as keys of the settings."""
    keys = {}
    for key, flag in flags_of(model).items():
        name = flag.name or key
        value = values[name.replace("-", "_")]
        if value and get_origin(model.model_fields[key].annotation) is dict:
            separator = flag.separator or "="
            pairs = [entry.partition(separator) for entry in value]
            if not all(left.strip() and found for left, found, _ in pairs):
                raise UsageError(f"--{name.replace('_', '-')} takes NAME{separator}VALUE")
            value = {left.strip(): right.strip() for left, _, right in pairs}
        elif value and flag.separator:
            value = [item for entry in value for item in entry.split(flag.separator)]
        keys[key] = value
    return keys
