"""Decides when a reply is over. No I/O: it is fed snapshots and the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from qarig.student_loop.browser.snapshot import STOP_SHOWS, PageSnapshot
from qarig.student_loop.chat.reply_text import Shown, counters, missing_from, read_reply
from qarig.student_loop.chat.sending import Sent

# Seconds without change after which a reply is over, by what else is known.
_CERTAIN = 0.0
_SIGNALLED = 0.1
_PLAIN = 0.7
_MID_SENTENCE = 2.5
_OVERDUE = 6.0
_HINT_TIMEOUT = 12.0
"""How long a silent stream or a spinner holds a reply open, before it counts as always there."""
_ENDED = re.compile(r"[^\w\s,，.…]\s*$|[^.]\.\s*$")


@dataclass
class Moment:
    snapshot: PageSnapshot
    at: float
    requests: Sequence[str] = ()
    """The routes under way that were opened after sending."""
    answer: str | None = None
    """What the fake model has said, or is expected to."""
    broken: bool = False
    """A request of this turn has failed, so a reply may never come."""
    stretch: float = 1.0
    """The factor for each quiet period."""


@dataclass
class Listener:
    sent: Sent
    earlier: Sequence[str] = ()
    constant: set[str] = field(default_factory=set)
    """Signs that never go away in this app. It is shared by the turns, and grows."""
    shown: Shown = field(default_factory=Shown)
    busy: set[str] = field(default_factory=set)
    first_text_at: float | None = None
    changed_at: float = 0.0
    changes: int = 0
    saw_stop: bool = False
    _signalled: bool = False
    _finishes: int = 0
    _active_at: float = 0.0
    _counting: set[str] = field(default_factory=set)

    def is_over(self, moment: Moment) -> bool:
        before, snapshot, now = self.sent.before, moment.snapshot, moment.at
        shown = read_reply(
            before, snapshot, self.sent.text, self.earlier, moment.answer, self._counting
        )
        if (shown.lines, shown.errors) != (self.shown.lines, self.shown.errors):
            self.changed_at, self.changes = now, self.changes + 1
        self._counting |= counters(self.shown, shown)
        self.shown = shown
        if shown.lines and self.first_text_at is None:
            self.first_text_at = now
        signs = snapshot.busy - before.busy
        self.saw_stop |= STOP_SHOWS in snapshot.busy
        finished = snapshot.finishes > max(self._finishes, before.finishes)
        self._finishes = snapshot.finishes
        self._signalled |= bool((signs or finished) and shown.lines) or len(signs) > 1
        routes = [route for route in moment.requests if route not in self.sent.background]
        self.busy = signs | {f"{r} is still open" for r in routes if not r.startswith("GET")}
        hints = {route for route in routes if route.startswith("GET")}
        hints |= {"spinner"} if shown.waiting or snapshot.spinners > before.spinners else set()
        since = max(self.changed_at, self.sent.at)
        whole = moment.answer is not None and not missing_from(shown.text, moment.answer)
        if hints and shown.lines and now - since > (_PLAIN if whole else _HINT_TIMEOUT):
            self.constant |= hints
        # A poll is open now and then, so a hint holds the end back without restarting the clock.
        if self.busy:
            self._active_at = now
        if self.busy or (hints - self.constant and not shown.errors):
            return False
        return now - max(since, self._active_at) >= self._quiet(moment, whole) * moment.stretch

    def _quiet(self, moment: Moment, whole: bool) -> float:
        if self.shown.errors:
            return _SIGNALLED if self._signalled else _PLAIN
        if not self.shown.lines:
            return _MID_SENTENCE if moment.broken else float("inf")
        if whole:
            return _CERTAIN if self._signalled else _SIGNALLED
        if moment.answer is not None:
            return _OVERDUE
        if self._signalled:
            return _SIGNALLED
        unfinished = not _ENDED.search(self.shown.text)
        interim = self.shown.text.endswith(("…", "..."))
        # A reply that ended together with its request will not go on.
        carried = self._active_at and self.changed_at - self._active_at < _PLAIN / 2
        return _MID_SENTENCE if interim or (unfinished and not carried) else _PLAIN
