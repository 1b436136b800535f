"""What must hold for any conversation once it is quiet, whatever happened to it. No I/O.

Each message has a key, from which its marker, its answer and its tool's note are made. So every
trace of it can be counted, in whatever the server wraps it.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from qarig.kernel_testing.drivers.base import Item, Posted

MARK = "qmsg"
Kind = Literal["lost", "doubled", "unended", "terminal", "reply", "effect", "order"]


@dataclass
class Message:
    number: int
    key: str = field(default_factory=lambda: f"{secrets.randbits(28):07x}0")
    """It has a digit, by which a baseline knows that it changes from run to run."""
    posted: Posted | None = None
    """`None` while the post has no answer."""

    @property
    def marker(self) -> str:
        return MARK + self.key

    @property
    def text(self) -> str:
        return f"Please answer {self.marker}"

    @property
    def note(self) -> str:
        return f"qnote{self.key}"

    @property
    def summary(self) -> str:
        """What the model says when it is asked about the conversation up to this message."""
        return f"qsum{self.key}"

    @property
    def words(self) -> list[str]:
        return [letter + self.key for letter in "uvwxyz"]

    @property
    def answer(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return f"message {self.number} ({self.marker})"

    def copies(self, items: Sequence[Item]) -> list[Item]:
        return [item for item in items if item.kind == "user" and self.marker in item.text]

    def replies(self, items: Sequence[Item]) -> int:
        """By the last word, since a run that is taken up again may leave a beginning behind."""
        return sum(item.text.count(self.words[-1]) for item in items if item.kind == "assistant")

    def answered(self, items: Sequence[Item]) -> bool:
        said = " ".join(item.text for item in items if item.kind == "assistant")
        return self.answer in " ".join(said.split())


class Problem(NamedTuple):
    kind: Kind
    text: str


def ends(items: Sequence[Item]) -> list[list[Item]]:
    """The terminal items of each run. Without run ids, each counts as a run of its own."""
    runs: dict[object, list[Item]] = {}
    for index, item in enumerate(items):
        if item.kind == "terminal":
            runs.setdefault(item.run or index, []).append(item)
    return list(runs.values())


def waits(items: Sequence[Item]) -> bool:
    """Whether a run waits for a person. Those behind it then wait too, and none is at fault."""
    last = {item.run: item.kind for item in items if item.kind in ("waiting", "terminal")}
    return "waiting" in last.values()


def end_of(message: Message, items: Sequence[Item]) -> Item | None:
    """By the message's run id, or else the n-th end belongs to the n-th message."""
    if not (copies := message.copies(items)):
        return None
    if copies[0].run:
        return next((run[0] for run in ends(items) if run[0].run == copies[0].run), None)
    place = [item for item in items if item.kind == "user" and MARK in item.text].index(copies[0])
    return next((run[0] for run in ends(items)[place:]), None)


def with_end(message: Message, items: Sequence[Item]) -> Sequence[Item]:
    """The history with a failed end for a message's run, if that has none."""
    if not (copies := message.copies(items)):
        return items
    start = items.index(copies[0]) + 1
    later = (
        n for n in range(start, len(items)) if items[n].kind == "user" and MARK in items[n].text
    )
    stop = next(later, len(items))
    own = (
        items[start:stop] if copies[0].run is None else [i for i in items if i.run == copies[0].run]
    )
    if any(item.kind in ("terminal", "waiting") for item in own):
        return items
    end = Item("terminal", "its request broke", run=copies[0].run, state="failed")
    return [*items[:stop], end, *items[stop:]]


def unfinished(messages: Sequence[Message], items: Sequence[Item]) -> Iterator[Problem]:
    """What more time could still mend."""
    for message in messages:
        if message.posted is None:
            yield Problem("unended", f"the post of {message} got no answer")
        elif not message.copies(items):
            if message.posted == "accepted":
                yield Problem("lost", f"{message} was accepted, but is not in the history")
        elif end_of(message, items) is None and not waits(items):
            yield Problem("unended", f"the run of {message} did not end")


def _of_message(message: Message, items: Sequence[Item], effects: int) -> Iterator[Problem]:
    copies, replies = len(message.copies(items)), message.replies(items)
    if copies > 1:
        yield Problem("doubled", f"{message} is in the history {copies} times")
    if message.posted in ("busy", "denied") and (copies or replies or effects):
        yield Problem("doubled", f"{message} was kept though refused, so a retry doubles it")
    if replies > 1:
        yield Problem("reply", f"{message} was answered {replies} times")
    if effects > 1:
        yield Problem("effect", f"the tool of {message} took effect {effects} times")


def _of_runs(messages: Sequence[Message], items: Sequence[Item]) -> Iterator[Problem]:
    runs, kept = ends(items), [message for message in messages if message.copies(items)]
    for run in runs:
        if len(run) > 1:
            states = ", ".join(item.state or "ended" for item in run)
            yield Problem("terminal", f"one run has {len(run)} terminal events: {states}")
    if len(runs) > len(kept):
        yield Problem("terminal", f"{len(runs)} runs ended for {len(kept)} messages")
    finished = sum(run[0].state == "finished" for run in runs)
    if finished > sum(message.answered(items) for message in kept):
        yield Problem("reply", "a run ended as finished without the model's whole answer")


def out_of_sequence(items: Sequence[Item], *, gapless: bool) -> Iterator[Problem]:
    seqs = [item.seq for item in items if item.seq is not None]
    for seq, count in Counter(seqs).items():
        if count > 1:
            yield Problem("order", f"seq {seq} comes {count} times")
    for before, after in pairwise(seqs):
        if after < before or (gapless and after > before + 1):
            yield Problem("order", f"seq {after} follows seq {before}")


def problems(
    messages: Sequence[Message],
    items: Sequence[Item],
    effects: Mapping[str, Sized],
    *,
    gapless: bool,
) -> list[Problem]:
    found = list(unfinished(messages, items))
    for message in messages:
        found += _of_message(message, items, len(effects.get(message.note, ())))
    return [*found, *_of_runs(messages, items), *out_of_sequence(items, gapless=gapless)]
