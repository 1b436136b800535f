"""One thing that `check` reports."""

from dataclasses import dataclass
from typing import Self

from qarig.wire_log.scanning import Damage, Whole

LOST_CALL = "lost_call"
"""The name in a call that `repair` makes for a result, which a client would otherwise drop."""
LOST_RESULT = "The result of this tool call was lost. Its effects are unknown."


@dataclass(frozen=True)
class Problem:
    line: int
    offset: int
    text: str
    damage: bool = True
    """Otherwise a warning: the bytes are sound."""

    @classmethod
    def at(cls, piece: Whole | Damage, text: str, *, damage: bool = True) -> Self:
        return cls(piece.line, piece.offset, text, damage)

    def __str__(self) -> str:
        return (
            f"line {self.line}, byte {self.offset}: {'' if self.damage else 'warning: '}{self.text}"
        )


def interrupted(piece: Whole, what: str) -> Problem:
    return Problem.at(piece, f"interrupted: {what}", damage=False)
