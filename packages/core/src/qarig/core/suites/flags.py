"""A key of a suite's settings becomes a flag by its annotation."""

from dataclasses import KW_ONLY, dataclass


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
