"""What `qa init` writes for a suite."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Clue(NamedTuple):
    """A file whose name fits `glob` and whose text has `pattern` suggests these settings."""

    glob: str
    pattern: str
    values: Mapping[str, object]
    """Text may hold `{file}`, its quoted `{path}`, `{module}`, `{folder}`, `{grandparent}` and the
    pattern's named groups."""
    sure: bool = True
    """An unsure guess is written as a comment."""


class Example(NamedTuple):
    """A suite's table in a starter `qa.toml`."""

    comment: str
    values: Mapping[str, str]
    clues: Sequence[Clue] = ()
    """The first that fits a file of the project replaces the values."""


UVICORN = "uvicorn {module}:{name} --host 127.0.0.1 --port {{port}}"
"""The start command of the ASGI app that a clue's group `name` finds."""
