"""What was sent in a conversation and what the server showed, judged by the invariants. No I/O."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

from qarig.core import Finding, evidence
from qarig.kernel_testing.drivers.base import Item, Promises
from qarig.kernel_testing.harness import invariants
from qarig.kernel_testing.harness.cluster import Cluster
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.conversation.watcher import shown
from qarig.kernel_testing.harness.invariants import Kind, Problem

_SHOWN = 60


class ConversationRecord:
    def __init__(
        self, cluster: Cluster, promises: Promises, tool_calls: Mapping[str, Sized]
    ) -> None:
        self.cluster, self.promises, self._tool_calls = cluster, promises, tool_calls
        self.turns: list[Turn] = []
        self.items: Sequence[Item] = ()
        """The history as it was last read."""
        self.unreadable: Exception | None = None
        self._timeline = [cluster.entry("user", "opens a conversation")]
        self._states: dict[str, str] = {}
        self._changes: list[Problem] = []

    def note(self, lane: int | str, text: str) -> None:
        self._timeline.append(self.cluster.entry(lane, text))

    def saw(self, item: Item, at: int) -> None:
        """Every reading of a run's end is compared with the first."""
        if item.kind != "terminal" or not item.run or not item.state:
            return
        if item.run not in self._states:
            self.note(at, f"shows run {item.run[:8]} as {item.state}")
        first = self._states.setdefault(item.run, item.state)
        change = Problem("terminal", f"a run that was {first} became {item.state}")
        if first != item.state and change not in self._changes:
            self.note(at, f"shows run {item.run[:8]} as {item.state}")
            self._changes.append(change)

    def state_of(self, turn: Turn) -> str | None:
        end = invariants.end_of(turn, self.items)
        return (end.state or "ended") if end else None

    def describe_end(self, turn: Turn) -> str:
        state = self.state_of(turn)
        return f"the run {state}" if state else f"no run ended (the post: {turn.posted})"

    def problems(self) -> list[Problem]:
        if self.unreadable:
            return [Problem("lost", f"the history cannot be read: {self.unreadable!r}")]
        gapless = self.promises.gapless_seq
        found = invariants.problems(self.turns, self.items, self._tool_calls, gapless=gapless)
        return found + self._changes

    def verify(self, *kinds: Kind) -> None:
        """Raise on a problem of these kinds, or of any."""
        if found := [text for kind, text in self.problems() if kind in kinds or not kinds]:
            raise self.finding("; ".join(found[:3]), **({"problems": found} if found[3:] else {}))

    def evidence(self) -> dict[str, Any]:
        began, last = self._timeline[0]["at_ms"], self._timeline[-1]["at_ms"]
        faults = [entry for entry in self.cluster.timeline if entry["at_ms"] >= began]
        if len(faults) > 2 * _SHOWN - len(self._timeline):
            # Those around the conversation's own doings matter most.
            faults = [entry for entry in faults if entry["at_ms"] <= last + 10_000][-_SHOWN:]
        history = [shown(item) for item in self.items if item.kind != "delta"]
        timeline = sorted([*self._timeline, *faults], key=lambda entry: entry["at_ms"])
        return {"history": history[-_SHOWN:], **evidence.timeline(timeline)}

    def finding(self, summary: str, **more: object) -> Finding:
        return Finding(summary, **more, **self.evidence())
