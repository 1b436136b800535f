"""A key of a suite's settings becomes a flag by its annotation."""

import inspect
from dataclasses import KW_ONLY, dataclass

from qarig.core.documents.sections import Section


@dataclass(frozen=True)
class Flag:
    """Write `model: Annotated[str | None, Flag("NAME", "The model.")] = None` to get `--model`.

    A `bool` key is a switch. The flag of a tuple or a dict may be repeated.
    """

    metavar: str | None
    help: str
    _: KW_ONLY
    name: str | None = None
    """The flag without its dashes, where that is not the key's name."""
    argument: bool = False
    """It is a positional argument."""
    separator: str | None = None
    """For a dict, what stands between name and value. For a tuple, what may join several items."""


def flags_of(model: type[Section]) -> dict[str, Flag]:
    """By key, in the order of their declarations, which pydantic forgets for inherited keys."""
    keys = [key for kind in reversed(model.__mro__) for key in inspect.get_annotations(kind)]
    position = {key: index for index, key in enumerate(keys)}
    return {
        key: flag
        for key in sorted(model.model_fields, key=position.__getitem__)
        for flag in model.model_fields[key].metadata
        if isinstance(flag, Flag)
    }
