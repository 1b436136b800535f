"""An undo starts a branch from an earlier line. Only the live chain of branches is history."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from qarig.wire_log.codec import Record
from qarig.wire_log.replay.messages import Message, is_injection, origin_of

SWITCH = "agent.switched"


class Entry(NamedTuple):
    line: int
    """Counts records from 1, header included."""
    record: Record


def base_of(record: Record) -> tuple[str, int] | None:
    """The branch and line that a well-formed switch goes back to."""
    base = record.get("base")
    if record.get("type") != SWITCH or not isinstance(base, dict):
        return None
    branch, line = base.get("branch"), base.get("line")
    return (branch, line) if isinstance(branch, str) and isinstance(line, int) else None


@dataclass
class _Branch:
    name: object
    start: int
    parent: "_Branch | None" = None
    fork: int = 0
    entries: list[Entry] = field(default_factory=list)


def _appended(entry: Entry) -> Message:
    message = entry.record.get("message")
    appends = entry.record.get("type") == "context.append_message"
    return message if appends and isinstance(message, dict) else {}


class Tree:
    def __init__(self) -> None:
        self._branches = [_Branch("main", 0)]
        self._named = {"main": self._branches[0]}

    @property
    def last_switch(self) -> int:
        """Its line, or 0."""
        return self._branches[-1].start

    def add(self, entry: Entry) -> None:
        self._branches[-1].entries.append(entry)

    def switch(self, line: int, name: object, base: tuple[str, int]) -> None:
        parent = self._named.get(base[0]) or self._owner(base[1])
        self._branches.append(branch := _Branch(name, line, parent, base[1]))
        self._named[str(name)] = branch

    def drop(self, line: int) -> None:
        """Forget the newest line."""
        newest = self._branches[-1]
        if newest.start == line:
            self._branches.pop()
            self._named = {str(branch.name): branch for branch in self._branches}
        elif newest.entries and newest.entries[-1].line == line:
            newest.entries.pop()

    def parent_name(self) -> object:
        """Where the newest branch starts, also when the switch to its named base was lost."""
        return (self._branches[-1].parent or self._branches[0]).name

    def live(self) -> list[Entry]:
        """The live chain, and the reminders off it whose prompt is not gone."""
        chain: dict[int, Entry] = {}
        branch: _Branch | None = self._branches[-1]
        end = float("inf")
        while branch:
            chain |= {entry.line: entry for entry in branch.entries if entry.line <= end}
            end, branch = branch.fork, branch.parent
        prompts = {str(_appended(entry).get("id")) for entry in chain.values()}
        for entry in (entry for each in self._branches for entry in each.entries):
            if is_injection(message := _appended(entry)):
                owner = origin_of(message).get("ownerPromptId")
                if owner is None or str(owner) in prompts:
                    chain[entry.line] = entry
        return [chain[line] for line in sorted(chain)]

    def _owner(self, line: int) -> _Branch:
        return self._branches[max(bisect_right(self._branches, line, key=lambda b: b.start) - 1, 0)]
