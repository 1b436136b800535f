"""Every variation, by id."""

from collections.abc import Iterable

from qarig.core.errors import suggest
from qarig.model_fake.variations import chat, gemini, legal, messages, responses
from qarig.model_fake.variations.base import Variation

_ALL = [*chat.DEFECTS, *messages.DEFECTS, *responses.DEFECTS, *gemini.DEFECTS, *legal.FORMS]
VARIATIONS = {variation.id: variation for variation in sorted(_ALL, key=lambda v: v.id)}


def find_variations(ids: Iterable[str]) -> list[Variation]:
    wanted = {part.strip().upper() for given in ids for part in given.split(",")} - {""}
    if unknown := min(wanted - set(VARIATIONS), default=None):
        hint = suggest(unknown, VARIATIONS)
        hint = f"; {hint}" if hint.startswith("did") else ""
        raise ValueError(f"{unknown!r} is not one of D01 to D40 or L01 to L17{hint}")
    # Forms come first, so that a defect is planted in what is finally sent.
    return [VARIATIONS[name] for name in sorted(wanted, key=lambda name: (name[0] == "D", name))]
