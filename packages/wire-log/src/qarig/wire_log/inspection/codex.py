"""Finds what stops Codex from resuming a rollout, or misleads it, and mends that."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from qarig.wire_log.clients.codex import FORK_END, OUTPUT_OF, is_call, is_output, item_of
from qarig.wire_log.clients.common import parts_of, table
from qarig.wire_log.codec import Record
from qarig.wire_log.inspection.problem import LOST_CALL, LOST_RESULT, Problem, interrupted
from qarig.wire_log.scanning import Whole

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONGEST_GAP = 1000
_GAP = {"type": "warning", "message": "A record was lost here."}
_LOST_CALLS = {
    "function_call_output": {"type": "function_call", "name": LOST_CALL, "arguments": "{}"},
    "custom_tool_call_output": {"type": "custom_tool_call", "name": LOST_CALL, "input": ""},
}


def _new(beside: Record, kind: str, payload: Record) -> Record:
    return {"timestamp": beside.get("timestamp"), "type": kind, "payload": payload}


def _ordinal(record: Record) -> int | None:
    return number if type(number := record.get("ordinal")) is int else None


def _ends_turn(record: Record) -> bool:
    event = table(record.get("payload")).get("type")
    return event in ("task_complete", "task_started", "user_message")


class Mender:
    """It first reads the whole file for its ids, since a result may come long after its call."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._calls: set[str] = set()
        self._answered: set[str] = set()
        self._facts: Record = {}
        """What the other records tell of a header that is lost."""
        self._numbered = False
        outputs: list[tuple[int, Record]] = []
        turn = 0
        for record in records:
            payload = table(record.get("payload"))
            self._numbered = self._numbered or "ordinal" in record
            turn += _ends_turn(record)
            if is_output(item := item_of(record)):
                outputs.append((turn, {key: item[key] for key in ("type", "call_id")}))
            for key in ("thread_id", "cwd"):
                if key in payload:
                    self._facts.setdefault(key, payload[key])
            for item in (item_of(record), *parts_of(payload.get("replacement_history"))):
                if is_call(item) or is_output(item):
                    (self._calls if is_call(item) else self._answered).add(str(item["call_id"]))
        self._orphans: defaultdict[int, deque[Record]] = defaultdict(deque)
        """By turn, the results whose call is lost."""
        for turn, output in outputs:
            if str(output["call_id"]) not in self._calls:
                self._orphans[turn].append(output)
        self._turn = 0
        self._unanswered: dict[str, Whole] = {}
        self._started = False
        self._next = 0
        self._shift = 0
        """How far the ordinals that follow must move, after a record that had no room."""

    def see(self, piece: Whole) -> Iterator[Problem | Record]:
        """The problems with this record, and the records that take its place."""
        added: list[Record] = []
        header = list(self._header(piece))
        # What was lost goes into a gap of the ordinals where there is one, so that none must move.
        gap = (_ordinal(piece.record) or 0) + self._shift > self._next + bool(header)
        orphans = self._orphans[self._turn]
        lost = [*self._lost_call(piece, orphans.popleft() if gap and orphans else {})]
        if (gap and not lost) or _ends_turn(piece.record):
            lost += self._lost_results(piece)
        self._turn += _ends_turn(piece.record)
        for found in (*header, *lost, *self._lost_call(piece, item_of(piece.record))):
            if isinstance(found, Problem):
                yield found
            else:
                added.append(found)
        record, item = piece.record, item_of(piece.record)
        if is_call(item):
            if _CONTROL.search(name := str(item.get("name"))):
                yield Problem.at(piece, f"bad name: the vendor refuses the tool name {name!a}")
                record = record | {"payload": item | {"name": _CONTROL.sub("", name) or LOST_CALL}}
            if str(item["call_id"]) not in self._answered and item["type"] != "tool_search_call":
                self._unanswered[str(item["call_id"])] = piece
        yield from self._number(piece, added, record) if self._numbered else (*added, record)

    def end(self) -> Iterator[Problem]:
        for call_id, piece in self._unanswered.items():
            yield interrupted(piece, f"the tool call {call_id} has no result")

    def _header(self, piece: Whole) -> Iterator[Problem | Record]:
        if self._started:
            return
        self._started, record = True, piece.record
        if record.get("type") == "session_meta":
            # A fork goes on counting where its parent was.
            base = table(table(record.get("payload")).get("history_base"))
            self._next = _ordinal(record) or _ordinal({"ordinal": base.get(FORK_END)}) or 0
            return
        yield Problem.at(piece, "missing header: the first record is not session_meta")
        if thread := self._facts.get("thread_id"):
            header = {"id": thread, "session_id": thread, "timestamp": record.get("timestamp")}
            header |= {"cwd": self._facts.get("cwd", "/"), "source": "cli"}
            header |= {"originator": "qarig", "cli_version": "0.0.0"}
            mode = {"history_mode": "paginated"} if self._numbered else {}
            yield _new(record, "session_meta", header | mode)

    def _lost_results(self, piece: Whole) -> Iterator[Problem | Record]:
        for call_id, call in self._unanswered.items():
            yield Problem.at(call, f"lost result: the tool call {call_id} has none")
            output = {"type": OUTPUT_OF[item_of(call.record)["type"]], "call_id": call_id}
            yield _new(piece.record, "response_item", output | {"output": LOST_RESULT})
        self._unanswered = {}

    def _lost_call(self, piece: Whole, item: Record) -> Iterator[Problem | Record]:
        if is_output(item) and (call_id := str(item["call_id"])) not in self._calls:
            self._calls.add(call_id)
            if call := _LOST_CALLS.get(item["type"]):
                yield Problem.at(piece, f"lost call: the result of {call_id} has no tool call")
                yield _new(piece.record, "response_item", call | {"call_id": call_id})

    def _number(
        self, piece: Whole, added: list[Record], record: Record
    ) -> Iterator[Problem | Record]:
        """A gap is filled, so that the records after it stay as they are."""
        if (given := _ordinal(record)) is None:
            yield Problem.at(piece, "missing ordinal: Codex cannot place this record")
        elif gap := given + self._shift - self._next:
            expected = self._next - self._shift
            yield Problem.at(piece, f"missing ordinal: this is {given}, and {expected} was next")
            if gap <= _LONGEST_GAP:
                added += [_new(record, "event_msg", _GAP)] * (gap - len(added))
        for each in (*added, record):
            yield each if _ordinal(each) == self._next else each | {"ordinal": self._next}
            self._next += 1
        if given is not None:
            self._shift = self._next - 1 - given
