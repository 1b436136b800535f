"""Every variation, by id."""

from collections.abc import Iterable

from qarig.core.errors import suggest
from qarig.model_fake.datamodel import DialectName
from qarig.model_fake.variations import chat, gemini, legal, messages, responses
from qarig.model_fake.variations.base import Variation

_ALL = [*chat.DEFECTS, *messages.DEFECTS, *responses.DEFECTS, *gemini.DEFECTS, *legal.FORMS]
VARIATIONS = {variation.id: variation for variation in sorted(_ALL, key=lambda v: v.id)}
# The other forms change what a reply means. L02 does not, but no model server is known to use it.
# L19 would hide the splits of L03.
_EVERYDAY = ("L01", "L03", "L04", "L05", "L06", "L11", "L13", "L14", "L16", "L18")
_EVERYDAY_CALLS = ("L08", "L09")


def everyday_forms(dialect: DialectName, *, calls: bool = True) -> list[Variation]:
    """The valid forms in which real servers send any reply, so that every client meets them."""
    # Google's own Python SDK fails on a comment line, so no server of that API can send one.
    ids = [
        name for name in _EVERYDAY + _EVERYDAY_CALLS * calls if (name, dialect) != ("L01", "gemini")
    ]
    return [form for form in find_variations(ids) if form.dialect in (None, dialect)]


def find_variations(ids: Iterable[str]) -> list[Variation]:
    wanted = {part.strip().upper() for given in ids for part in given.split(",")} - {""}
    if unknown := min(wanted - set(VARIATIONS), default=None):
        hint = suggest(unknown, VARIATIONS)
        hint = f"; {hint}" if hint.startswith("did") else ""
        raise ValueError(f"{unknown!r} is not one of D01 to D41 or L01 to L19{hint}")
    # Forms come first, so that a defect is planted in what is finally sent.
    return [VARIATIONS[name] for name in sorted(wanted, key=lambda name: (name[0] == "D", name))]
