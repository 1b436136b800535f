"""A variation changes a healthy response on its way out: a defect, or a valid variation."""

from collections.abc import Callable
from dataclasses import dataclass

from qarig.model_fake.datamodel import Answer, DialectName, Request, Wire

WireChange = Callable[[Wire, Request], None]


@dataclass(frozen=True)
class Variation:
    """Each hook changes its first argument in place, except `chunks`, which returns new ones."""

    id: str
    description: str
    dialect: DialectName | None = None
    request: Callable[[Request], None] | None = None
    answer: Callable[[Answer, Request], None] | None = None
    wire: WireChange | None = None
    chunks: Callable[[list[bytes]], list[bytes]] | None = None
    """Over the encoded events of a stream, one for one."""
    split: bool = False
    """Send in small pieces that ignore every boundary."""
    gzip: bool = False
    """Compress, if the client accepts that."""

    def __str__(self) -> str:
        return f"{self.id} ({self.description})"


def on_the_wire(
    found: list[Variation], dialect: DialectName | None
) -> Callable[[WireChange], WireChange]:
    """A decorator that collects changes. A function's name is its id, its docstring says what."""

    def collect(change: WireChange) -> WireChange:
        name = change.__name__.strip("_").upper()
        found.append(Variation(name, change.__doc__ or "", dialect, wire=change))
        return change

    return collect
