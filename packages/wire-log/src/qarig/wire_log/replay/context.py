"""The conversation that a sequence of records amounts to."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from qarig.wire_log.codec import Record
from qarig.wire_log.errors import RecordError
from qarig.wire_log.migrations import Migrator
from qarig.wire_log.replay.branches import SWITCH, Entry, Tree, base_of
from qarig.wire_log.replay.history import History
from qarig.wire_log.replay.kimi_cli import apply_cli_record, is_cli_record
from qarig.wire_log.replay.messages import Message
from qarig.wire_log.replay.rules import RULES, Rule

_RESERVED = {*RULES, SWITCH, "context.undone", "metadata"}


class Context:
    """Replays records, of any protocol version, into messages. Unknown types are passed over.

    `types` maps record types of your own to functions of the `History` and the record.
    """

    def __init__(
        self, records: Iterable[Record] = (), *, types: Mapping[str, Rule] | None = None
    ) -> None:
        self.skipped: dict[int, str] = {}
        """Why a restored record could not be applied, by its number from 1."""
        self._rules = dict(RULES)
        self._tree, self._history, self._migrate = Tree(), History(), Migrator()
        self._count = 0
        for name, rule in (types or {}).items():
            if name in _RESERVED:
                raise RecordError(f"the record type {name!r} is built in; choose another name")
            self._rules[name] = rule
        self.restore(records)

    @property
    def messages(self) -> list[Message]:
        """A copy of what a model would be sent now. An unanswered tool call shows as failed."""
        return copy.deepcopy(self._history.settled())

    @property
    def so_far(self) -> list[Message]:
        """As `messages`, for a run that goes on: an unanswered tool call is left unanswered."""
        return copy.deepcopy(self._history.messages)

    @property
    def state(self) -> dict[str, Any]:
        """What record types of your own have put in `History.state`."""
        return self._history.state

    def restore(self, records: Iterable[Record]) -> None:
        """Replay stored records. One that makes no sense is noted in `skipped`."""
        for record in records:
            self._add(self._migrate(record))
        self._rebuild()

    def apply(self, record: Record) -> None:
        """Replay one more record. One that makes no sense raises `RecordError`, to no effect."""
        record = self._migrate(record)
        if rule := self._rule(record, self._count + 1):
            try:
                self._run(rule, record)
            except BaseException:
                self._rebuild()
                raise
        self._add(record)
        if base_of(record):
            self._rebuild()

    def retract(self) -> None:
        """Take back the last `apply`, such as when its record could not be stored."""
        self._tree.drop(self._count)
        self._count -= 1
        self._rebuild()

    def _rule(self, record: Record, line: int) -> Rule | None:
        kind = record.get("type")
        if not isinstance(kind, str):
            return apply_cli_record if is_cli_record(record) else None
        # The undo after a switch is there for readers that know no branches.
        switch = self._tree.last_switch
        paired = kind == "context.undo" and switch and line == switch + 1
        return None if paired else self._rules.get(kind)

    def _add(self, record: Record) -> None:
        self._count += 1
        if base := base_of(record):
            self._tree.switch(self._count, record.get("branch"), base)
        elif self._rule(record, self._count):
            self._tree.add(Entry(self._count, record))

    def _run(self, rule: Rule, record: Record) -> None:
        # Records are replayed again after an undo, so a user's function must not change them.
        own = isinstance(kind := record.get("type"), str) and kind not in RULES
        try:
            rule(self._history, copy.deepcopy(record) if own else record)
        except RecordError as error:
            raise RecordError(f"{kind or 'a kimi-cli record'}: {error}") from None

    def _rebuild(self) -> None:
        self._history, self.skipped = History(), {}
        for line, record in self._tree.live():
            try:
                if rule := self._rule(record, line):
                    self._run(rule, record)
            except RecordError as error:
                self.skipped[line] = str(error)
