"""Keeps a branch's line numbers true in a log that has lost records.

A switch names the line of the undo that follows it, and so its own. The difference from where it
is found says how many records are gone, and the damage before it says where.
"""

from collections.abc import Iterable, Iterator

from qarig.wire_log.codec import Record
from qarig.wire_log.migrations import HEADERLESS_VERSION, header
from qarig.wire_log.replay.branches import Tree, base_of
from qarig.wire_log.scanning import Damage, Whole


class _Numbering:
    def __init__(self) -> None:
        self.count = 0
        self.gaps: dict[int, int] = {}
        """Damaged bytes since the last switch, by the number of records before them."""
        self._lost: list[tuple[int, int]] = []
        """Records before a loss, and records lost there."""
        self._anchor = 0
        self._tree = Tree()

    def correct(self, record: Record) -> Record:
        if not (base := base_of(record)):
            return record
        fixed = dict(record)
        if isinstance(undo_line := record.get("legacyUndoLine"), int):
            self._place(undo_line - 1 - self.count - sum(lost for _, lost in self._lost))
            fixed["legacyUndoLine"] = self.count + 1
        line = base[1]
        for before, lost in self._lost:
            line = max(line - lost, before) if line > before else line
        self._tree.switch(self.count, record.get("branch"), (base[0], line))
        fixed["base"] = {**record["base"], "branch": self._tree.parent_name(), "line": line}
        return record if fixed == record else fixed

    def _place(self, missing: int) -> None:
        """Each gap took one record, the largest first, and the largest took the rest as well."""
        places = sorted(self.gaps, key=lambda place: -self.gaps[place]) or [self._anchor]
        shares = dict.fromkeys(places[: max(missing, 1)], 1)
        shares[places[0]] += missing - len(shares)
        self._lost += sorted(shares.items()) if missing else []
        self.gaps, self._anchor = {}, self.count


def renumbered(pieces: Iterable[Whole | Damage]) -> Iterator[Whole | Damage]:
    """The same pieces, with a header for a damaged one. A new or changed record has no `raw`."""
    numbering = _Numbering()
    for piece in pieces:
        if isinstance(piece, Damage):
            if piece.raw:
                size = numbering.gaps.get(numbering.count, 0) + len(piece.raw)
                numbering.gaps[numbering.count] = size
            yield piece
            continue
        if not numbering.count and numbering.gaps and _needs_header(piece.record):
            numbering.count, numbering.gaps = 1, {1: numbering.gaps[0]}
            yield Whole(1, 0, b"", header(piece.record["time"], version=HEADERLESS_VERSION))
        numbering.count += 1
        record = numbering.correct(piece.record)
        yield piece if record is piece.record else piece._replace(raw=b"", record=record)


def _needs_header(first: Record) -> bool:
    return first.get("type", "metadata") != "metadata" and isinstance(first.get("time"), int)
