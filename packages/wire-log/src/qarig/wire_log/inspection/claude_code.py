"""Finds the broken links in a Claude Code transcript, and mends them."""

import uuid
from collections.abc import Iterable, Iterator

from qarig.wire_log.clients.claude_code import blocks, is_node, reply_id
from qarig.wire_log.clients.common import table
from qarig.wire_log.codec import Record
from qarig.wire_log.inspection.problem import LOST_CALL, LOST_RESULT, Problem, interrupted
from qarig.wire_log.scanning import Whole

_COMMON = ("isSidechain", "agentId", "timestamp", "userType", "cwd", "sessionId", "version")


def _new(beside: Record, role: str, parent: object, name: str, **message: object) -> Record:
    """Its uuid comes from `name`, so that repairing twice gives the same file."""
    links = {"parentUuid": parent, "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{role} {name}"))}
    common = {key: beside[key] for key in _COMMON if key in beside}
    return {**links, "type": role, "message": {"role": role, **message}, **common}


class Mender:
    """It first reads the whole file for its ids, since a link may point forward."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._uuids: set[str] = set()
        self._calls: set[str] = set()
        parent_of_result: dict[str, str] = {}
        for record in filter(is_node, records):
            self._uuids.add(record["uuid"])
            self._calls.update(str(call.get("id")) for call in blocks(record, "tool_use"))
            for result in blocks(record, "tool_result"):
                parent_of_result[str(result.get("tool_use_id"))] = str(record["parentUuid"])
        self._answered = set(parent_of_result)
        self._lost_calls = {p: id for id, p in parent_of_result.items() if id not in self._calls}
        """By the uuid that the call's record had."""
        self._unanswered: dict[str, Whole] = {}
        self._before: dict[bool, Record] = {}
        """The latest node of the main chain, and of a side chain."""

    def see(self, piece: Whole) -> Iterator[Problem | Record]:
        """The problems with this record, and the records that take its place."""
        if not is_node(record := piece.record):
            yield record
            return
        aside = bool(record.get("isSidechain"))
        if record.get("type") in ("user", "assistant") and not blocks(record, "tool_result"):
            yield from self._lost_results(record, aside)
        parent = str(record["parentUuid"])
        if parent in self._lost_calls and parent not in self._uuids:
            yield from self._lost_call(piece, self._lost_calls[parent], aside, parent)
        for result in blocks(record, "tool_result"):
            if (call_id := str(result.get("tool_use_id"))) not in self._calls:
                yield from self._lost_call(piece, call_id, aside, None)
                record = record | {"parentUuid": self._before[aside]["uuid"]}
        before = self._before.get(aside, {}).get("uuid")
        # A subagent's file may begin below a record of the main file.
        dangling = record["parentUuid"] and str(record["parentUuid"]) not in self._uuids
        if (dangling and (before or not aside)) or parent == record["uuid"]:
            yield Problem.at(piece, f"missing parent: no earlier record has the uuid {parent}")
            record = record | {"parentUuid": before}
        for call in blocks(record, "tool_use"):
            if (call_id := str(call.get("id"))) not in self._answered:
                self._unanswered[call_id] = piece
        self._before[aside] = record
        yield record

    def end(self) -> Iterator[Problem]:
        for call_id, piece in self._unanswered.items():
            yield interrupted(piece, f"the tool call {call_id} has no result")

    def _lost_results(self, following: Record, aside: bool) -> Iterator[Problem | Record]:
        for call_id, piece in list(self._unanswered.items()):
            call = piece.record
            if reply_id(call) != reply_id(following) and bool(call.get("isSidechain")) == aside:
                del self._unanswered[call_id]
                yield Problem.at(piece, f"lost result: the tool call {call_id} has none")
                block = {"type": "tool_result", "tool_use_id": call_id, "content": LOST_RESULT}
                content = [block | {"is_error": True}]
                result = _new(call, "user", call["uuid"], call_id, content=content)
                self._before[aside] = result
                yield result | {"sourceToolAssistantUUID": call["uuid"]}

    def _lost_call(
        self, piece: Whole, call_id: str, aside: bool, own_uuid: str | None
    ) -> Iterator[Problem | Record]:
        yield Problem.at(piece, f"lost call: the result of {call_id} has no tool call")
        before = self._before.get(aside, {})
        # It joins the reply that it was a part of, if any of that is left.
        rest = next((each for each in (before, piece.record) if reply_id(each)), {})
        fields = {"id": f"msg_{call_id}", "type": "message", **table(rest.get("message"))}
        fields["content"] = [{"type": "tool_use", "id": call_id, "name": LOST_CALL, "input": {}}]
        call = _new(rest or piece.record, "assistant", before.get("uuid"), call_id)
        call["message"] |= fields
        call |= {"requestId": rest["requestId"]} if "requestId" in rest else {}
        call["uuid"] = own_uuid or call["uuid"]
        yield from self._lost_results(call, aside)
        self._uuids.add(call["uuid"])
        self._calls.add(call_id)
        self._before[aside] = call
        yield call
