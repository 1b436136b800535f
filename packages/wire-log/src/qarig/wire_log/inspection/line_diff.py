"""A unified diff in about linear time. `difflib` alone is quadratic.

Lines that each side has once are matched first, as in a patience diff. What lies between them goes
to `difflib` a window at a time, so the diff is always right, though not always the shortest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import Match, SequenceMatcher

_WINDOW = 64


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest rising run of the places of lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    ends: list[int] = []
    earlier: dict[int, tuple[int, int]] = {}
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            length = bisect_left(ends, j)
            earlier[j] = i, ends[length - 1] if length else -1
            ends[length : length + 1] = [j]
    run, j = [], ends[-1] if ends else -1
    while j >= 0:
        run.append((earlier[j][0], j))
        j = earlier[j][1]
    return run[::-1]


def _matches(old: list[str], new: list[str]) -> Iterator[Match]:
    i = j = 0
    for end_i, end_j in [*_anchors(old, new), (len(old), len(new))]:
        while i < end_i and j < end_j:
            if old[i] == new[j]:
                yield Match(i, j, 1)
                i, j = i + 1, j + 1
                continue
            a, b = old[i : min(i + _WINDOW, end_i)], new[j : min(j + _WINDOW, end_j)]
            found = SequenceMatcher(None, a, b).get_matching_blocks()[:-1]
            yield from (Match(i + each.a, j + each.b, each.size) for each in found)
            last = found[-1] if found else Match(len(a), len(b), 0)
            i, j = i + last.a + last.size, j + last.b + last.size
        yield Match(end_i, end_j, int(end_i < len(old)))
        i, j = end_i + 1, end_j + 1


class _Matcher(SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, [], [])
        self._blocks: list[Match] = []
        for each in _matches(old, new):
            a, b, size = self._blocks[-1] if self._blocks else (-1, -1, 0)
            if each.size and (a + size, b + size) == (each.a, each.b):
                self._blocks[-1] = Match(a, b, size + each.size)
            else:
                self._blocks.append(each)

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def difference(old: Iterable[str], new: Iterable[str], names: tuple[str, str]) -> list[str]:
    """A unified diff, empty if there is none."""
    before, after = list(old), list(new)
    if before == after:
        return []
    lines = [f"--- {names[0]}", f"+++ {names[1]}"]
    for hunk in _Matcher(before, after).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for tag, i, end_i, j, end_j in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in before[i:end_i]]
            lines += [] if tag == "equal" else [f"+{line}" for line in after[j:end_j]]
    return lines
