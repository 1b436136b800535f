"""A variation changes a healthy response on its way out: a defect, or an odd but legal form."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from qarig.core.errors import suggest
from qarig.model_fake.neutral import Answer, DialectName, Request, Wire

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


def on_the_wire(
    found: list[Variation], dialect: DialectName | None
) -> Callable[[WireChange], WireChange]:
    """A decorator that collects changes. A function's name is its id, its docstring says what."""

    def collect(change: WireChange) -> WireChange:
        name = change.__name__.strip("_").upper()
        found.append(Variation(name, change.__doc__ or "", dialect, wire=change))
        return change

    return collect


def all_variations() -> dict[str, Variation]:
    from qarig.model_fake.defects import DEFECTS
    from qarig.model_fake.forms import FORMS

    return {variation.id: variation for variation in sorted([*DEFECTS, *FORMS], key=lambda v: v.id)}


def find_variations(ids: Iterable[str]) -> list[Variation]:
    wanted = {part.strip().upper() for given in ids for part in given.split(",")} - {""}
    known = all_variations() if wanted else {}
    if unknown := min(wanted - set(known), default=None):
        hint = suggest(unknown, known)
        hint = f"; {hint}" if hint.startswith("did") else ""
        raise ValueError(f"{unknown!r} is not one of D01 to D40 or L01 to L17{hint}")
    # Forms come first, so that a defect is planted in what is finally sent.
    return [known[name] for name in sorted(wanted, key=lambda name: (name[0] == "D", name))]
