"""A feature is one thing that a request can hold. A request is a sequence of features."""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, TypeVar

from qarig.model_conformance.grammar.builder import RequestBuilder

T = TypeVar("T")
Group = Literal[
    "system", "turns", "image", "pdf", "text-document", "tools", "results", "options", "extensions"
]
Write = Callable[[RequestBuilder], object]

PLAIN = "a user's text"
_LARGEST_COMBINATION = 14


@dataclass(frozen=True)
class Feature:
    name: str
    write: Write
    group: Group
    only: str = "chat responses messages gemini"
    """The dialects that have it."""
    needs: tuple[str, ...] = ()
    """Simpler features. What fails there too is not this feature's fault."""
    capability: str = ""
    """What a server lacks if it refuses this. It may, and is then asked for nothing like it."""
    sent_by: str = ""
    """The clients whose extension it is. Unset, it is a standard form."""
    slots: str = ""
    """Two features that share one of these words are never combined."""
    gateway_only: bool = False
    """A vendor may refuse it for some models, or it costs much, or a scenario covers it."""

    def fits_with(self, other: "Feature") -> bool:
        ours, theirs = set(self.slots.split()), set(other.slots.split())
        return not ours & theirs and "all" not in ours | theirs


class Features(list[Feature]):
    """Collects features. The options of `add` are the fields of `Feature`."""

    def add(self, name: str, group: Group, *needs: str, **options: Any) -> Callable[[Write], Write]:
        def declare(write: Write) -> Write:
            prerequisites = needs or (() if name == PLAIN else (PLAIN,))
            self.append(Feature(name, write, group, needs=prerequisites, **options))
            return write

        return declare


def covering_pairs(features: Sequence[Feature], rng: random.Random) -> Iterator[list[Feature]]:
    """Combinations, each in a random order, that hold every pair that can stand together."""
    count = range(len(features))
    fits = [{j for j in count if j != i and features[i].fits_with(features[j])} for i in count]
    unmet = [set(partners) for partners in fits]
    while any(unmet):
        chosen: list[int] = []
        candidates = rng.sample([i for i in count if unmet[i]], sum(map(bool, unmet)))
        while candidates and len(chosen) < _LARGEST_COMBINATION:
            best = max(
                candidates, key=lambda i: (len(unmet[i].intersection(chosen)), len(unmet[i]))
            )
            chosen.append(best)
            candidates = [i for i in candidates if i in fits[best]]
        for i, j in combinations(chosen, 2):
            unmet[i].discard(j)
            unmet[j].discard(i)
        yield [features[i] for i in rng.sample(chosen, len(chosen))]


async def shrink(parts: Sequence[T], fails: Callable[[list[T]], Awaitable[object]]) -> list[T]:
    """Leave out halves, then quarters and so on, until no single part can go."""
    kept, size = list(parts), len(parts)
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(kept):
            fewer = kept[:start] + kept[start + size :]
            if fewer and await fails(fewer):
                kept = fewer
            else:
                start += size
    return kept
