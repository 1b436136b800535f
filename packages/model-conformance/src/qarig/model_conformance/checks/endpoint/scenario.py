"""A scenario is a check over one dialect's session. It is declared once for all its dialects."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from qarig.core import Observed
from qarig.core.suites.checks import Level
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.protocol.dialects import DIALECTS

Play = Callable[[EndpointHarness], Awaitable[Observed | None]]


@dataclass(frozen=True)
class Scenario:
    id: str
    level: Level
    play: Play
    doc: str
    dialects: Sequence[str]


class Scenarios(list[Scenario]):
    def add(
        self, id: str, *, level: Level = "must", dialects: Sequence[str] = tuple(DIALECTS)
    ) -> Callable[[Play], Play]:
        def declare(play: Play) -> Play:
            doc = " ".join((inspect.getdoc(play) or "").split())
            self.append(Scenario(id, level, play, doc, dialects))
            return play

        return declare
