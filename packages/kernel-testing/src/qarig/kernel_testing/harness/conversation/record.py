"""What was sent in a conversation and what the server showed, judged by the invariants. No I/O."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from qarig.core import Blocked, Finding, Skip, evidence
from qarig.core.reports.identity import cause_of
from qarig.kernel_testing.drivers.base import Item, Promises
from qarig.kernel_testing.harness import invariants
from qarig.kernel_testing.harness.cluster import Cluster
from qarig.kernel_testing.harness.conversation.client import ConversationClient
from qarig.kernel_testing.harness.conversation.script import ModelScript, Turn
from qarig.kernel_testing.harness.conversation.watcher import Watcher, shown
from qarig.kernel_testing.harness.invariants import Kind, Problem
from qarig.kernel_testing.kit.client import Trace

_MANY_FAULTS = 60


class ConversationRecord:
    def __init__(
        self,
        client: ConversationClient,
        script: ModelScript,
        cluster: Cluster,
        promises: Promises,
        senders: dict[str, ConversationClient],
    ) -> None:
        self.senders = senders
        self.client, self.script, self.cluster, self.promises = client, script, cluster, promises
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
            self.note(at, f"shows run {item.run} as {item.state}")
        first = self._states.setdefault(item.run, item.state)
        change = Problem("terminal", f"a run that was {first} became {item.state}")
        if first != item.state and change not in self._changes:
            self.note(at, f"shows run {item.run} as {item.state}")
            self._changes.append(change)

    def end_broken_runs(self) -> None:
        """Where a run lives in its request, a request that broke is the run's end."""
        for turn in self.turns if self.promises.run_in_request else ():
            if turn.settled:
                continue
            if turn.posted == "failed" or self.cluster.starts[turn.at] > turn.start:
                if turn.posted == "accepted" and not turn.copies(self.items):
                    turn.posted = "failed"
                self.items = invariants.with_end(turn, self.items)
            else:
                turn.settled = bool(self.state_of(turn)) or invariants.waits(self.items)

    def said(self, kind: str) -> str:
        return " ".join(item.text for item in self.items if item.kind == kind)

    def effects(self, turn: Turn) -> int:
        return self.script.tool_counter.effects(turn.note)

    def state_of(self, turn: Turn) -> str | None:
        end = invariants.end_of(turn, self.items)
        return (end.state or "ended") if end else None

    def describe_end(self, turn: Turn) -> str:
        state = self.state_of(turn)
        return f"the run {state}" if state else f"no run ended (the post: {turn.posted})"

    def problems(self) -> list[Problem]:
        if self.unreadable:
            return [Problem("lost", f"the history cannot be read: {self.unreadable!r}")]
        calls, gapless = self.script.tool_counter.calls, self.promises.gapless_seq
        found = invariants.problems(self.turns, self.items, calls, gapless=gapless)
        return found + self._changes

    def verify(self, *kinds: Kind) -> None:
        """Raise on a problem of these kinds, or of any."""
        if found := [text for kind, text in self.problems() if kind in kinds or not kinds]:
            raise self.findings(found)

    def evidence(self, about: str = "") -> dict[str, Any]:
        """With the post of the message that `about` names, or else the last post or cancel."""
        began, last = self._timeline[0]["at_ms"], self._timeline[-1]["at_ms"]
        faults = [entry for entry in self.cluster.timeline if entry["at_ms"] >= began]
        if len(faults) > _MANY_FAULTS:
            # Those around the conversation's own doings matter most.
            faults = [entry for entry in faults if entry["at_ms"] <= last + 10_000][-_MANY_FAULTS:]
        named = next((turn.text for turn in self.turns if turn.marker in about), "action")
        trace = self.client.traces.get("history" if self.unreadable else named)
        return {
            "history": [shown(item) for item in self.items if item.kind != "delta"],
            **evidence.timeline(sorted([*self._timeline, *faults], key=lambda e: e["at_ms"])),
            **(trace.evidence() if trace else {}),
        }

    def finding(self, summary: str, **more: object) -> Finding:
        """Its cause is the summary up to the first colon, so put what varies behind one."""
        finding = Finding(self._explained(summary), **self.evidence(summary) | more)
        return finding.because(cause_of(summary.partition(": ")[0]))

    def findings(self, summaries: Sequence[str], **more: object) -> Finding:
        """One finding with a cause for each summary."""
        first = self.finding(summaries[0])
        others = [
            Finding(text).because(cause_of(text.partition(": ")[0])) for text in summaries[1:]
        ]
        return Finding.first_of(
            [first, *others], **more, **({"problems": summaries} if others else {})
        )

    def no_live_text(self, watcher: Watcher) -> Finding:
        summary = f"no text reached the watcher in {self.client.timeout:g} s of a paused reply"
        return self.finding(summary, **watcher.evidence())

    def blocked(self, summary: str, **more: object) -> Blocked:
        return Blocked(self._explained(summary), **self.evidence() | more)

    def require_not_rate_limited(self, trace: Trace | None) -> None:
        """A 429 says nothing about the rule under test."""
        if trace and trace.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise self.blocked("the server answered 429: lift its rate limit", **trace.evidence())

    def require_no_approval(self) -> None:
        if invariants.waits(self.items):
            raise Skip("the run waits for a person's approval; allow the tool in tests")

    def require_tool_called(self, turn: Turn) -> None:
        if not turn.model_calls:
            raise self.blocked(f"{self.describe_end(turn)}, with no model call")
        if not turn.rules[0].used:
            raise self.blocked(f"the model was not offered a tool named {self.script.tool_name!r}")

    def _explained(self, summary: str) -> str:
        exits = [f"{replica.name} has exited" for replica in self.cluster.exited]
        return "; ".join(filter(None, (summary, self.script.refusal(self.turns), *exits)))
