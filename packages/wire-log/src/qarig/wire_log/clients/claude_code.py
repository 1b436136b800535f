"""Claude Code's transcript is a tree with one record for each content block.

The conversation is the path from the tip to the root, and what parallel calls put beside it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from qarig.wire_log.clients.common import paired, parts_of, table
from qarig.wire_log.codec import Record
from qarig.wire_log.replay.messages import Message, message, text_of

_OUTSIDE_THE_TREE = ("queue-operation", "last-prompt", "api-request-route", "permission-mode")
_LOCAL = ("<command-name>", "<command-message>", "<local-command-", "<bash-")


def is_node(record: Record) -> bool:
    return "parentUuid" in record and isinstance(record.get("uuid"), str)


def is_claude_code(record: Record) -> bool:
    return is_node(record) or ("sessionId" in record and record.get("type") in _OUTSIDE_THE_TREE)


def blocks(record: Record, kind: str | None = None) -> list[Record]:
    found = parts_of(table(record.get("message")).get("content"))
    return [block for block in found if kind in (None, block.get("type"))]


def reply_id(record: Record) -> tuple[str, str] | None:
    """What the records of one reply share."""
    if record.get("type") != "assistant":
        return None
    own = table(record.get("message")).get("id") or record["uuid"]
    return str(own), str(record.get("requestId"))


class _Tree:
    def __init__(self, records: Iterable[Record]) -> None:
        sides: tuple[dict[str, Record], ...] = ({}, {})
        self._mark: Record = {}
        """The `last-prompt` record, unless the conversation went on after it."""
        for record in records:
            if is_node(record):
                sides[aside := bool(record.get("isSidechain"))][record["uuid"]] = record
                self._mark = self._mark if aside else {}
            elif record.get("type") == "last-prompt":
                self._mark = record
        # A subagent's own file has nothing but its side chain.
        self.nodes = sides[0] or sides[1]
        self._parents: dict[str, str | None] = {}
        before = None
        for uuid, record in self.nodes.items():
            parent = record["parentUuid"]
            self._parents[uuid] = parent and (parent if str(parent) in self.nodes else before)
            before = uuid

    def path(self, *, compacted: bool) -> list[Record]:
        boundaries = [r for r in self.nodes.values() if r.get("subtype") == "compact_boundary"]
        tip = self._tip()
        if not compacted:
            for boundary in boundaries:
                if (earlier := str(boundary.get("logicalParentUuid"))) in self.nodes:
                    self._parents[boundary["uuid"]] = earlier
        elif boundaries:
            tip = self._keep_preserved(table(boundaries[-1].get("compactMetadata")), tip)
        return [self.nodes[uuid] for uuid in reversed(self._ancestors(tip))]

    def _ancestors(self, uuid: str | None, until: object = None) -> list[str]:
        seen: dict[str, None] = {}
        while uuid and uuid in self.nodes and uuid not in seen:
            seen[uuid] = None
            uuid = None if uuid == until else self._parents[uuid]
        return list(seen)

    def _tip(self) -> str | None:
        newest, named = next(reversed(self.nodes), None), str(self._mark.get("leafUuid"))
        if named not in self.nodes:
            return newest
        grew = not self._mark.get("explicit") and named in self._ancestors(newest)
        return newest if grew else named

    def _keep_preserved(self, metadata: Record, tip: str | None) -> str | None:
        """Moves the records that a compaction kept to behind its anchor. Returns the new tip."""
        listed = table(metadata.get("preservedMessages"))
        segment = table(metadata.get("preservedSegment"))
        anchor = str((listed or segment).get("anchorUuid"))
        if isinstance(uuids := listed.get("uuids"), list):
            kept = [uuid for uuid in map(str, uuids) if uuid in self.nodes]
        else:
            kept = self._ancestors(str(segment.get("tailUuid")), segment.get("headUuid"))[::-1]
        if not kept or anchor not in self.nodes:
            return tip
        self._parents |= {uuid: kept[-1] for uuid, p in self._parents.items() if p == anchor}
        self._parents |= zip(kept, [anchor, *kept], strict=False)
        return kept[-1] if tip == anchor else tip


def _with_parallel_calls(path: list[Record], nodes: dict[str, Record]) -> Iterator[Record]:
    """A result's parent is its own call, so all but one of them lie beside the path."""
    on_path = {record["uuid"] for record in path}
    answered = {str(b.get("tool_use_id")) for r in path for b in blocks(r, "tool_result")}
    replies: defaultdict[object, list[Record]] = defaultdict(list)
    callers: dict[str, object] = {}
    results: defaultdict[object, list[Record]] = defaultdict(list)
    for record in nodes.values():
        if reply := reply_id(record):
            replies[reply].append(record)
            callers |= {str(call.get("id")): reply for call in blocks(record, "tool_use")}
        elif ids := {str(b.get("tool_use_id")) for b in blocks(record, "tool_result")} - answered:
            results[callers.get(min(ids))].append(record)
    last = {reply_id(record): record for record in path}
    for record in path:
        yield record
        if (reply := reply_id(record)) and last[reply] is record:
            yield from (each for each in replies[reply] if each["uuid"] not in on_path)
            yield from results[reply]


def _part(block: Record) -> Record:
    match block:
        case {"type": "text"}:
            return {"type": "text", "text": str(block.get("text", ""))}
        case {"type": "thinking" | "redacted_thinking"}:
            sealed = block.get("signature") or block.get("data")
            thought = {"type": "think", "think": str(block.get("thinking", ""))}
            return thought | ({"encrypted": sealed} if sealed else {})
        case {"type": "image", "source": {"media_type": mime, "data": data}}:
            return {"type": "image_url", "imageUrl": {"url": f"data:{mime};base64,{data}"}}
        case {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "imageUrl": {"url": url}}
    return block


def _add_blocks(reply: Message, record: Record) -> None:
    for block in blocks(record):
        if block.get("type") == "tool_use":
            arguments = json.dumps(block.get("input"), ensure_ascii=False, separators=(",", ":"))
            call = {"id": str(block.get("id")), "name": block.get("name"), "arguments": arguments}
            reply["toolCalls"].append({"type": "function", **call})
        else:
            reply["content"].append(_part(block))


def _from_user(record: Record) -> Iterator[Message]:
    for result in blocks(record, "tool_result"):
        output = [_part(block) for block in parts_of(result.get("content"))]
        call_id, failed = str(result.get("tool_use_id")), result.get("is_error") or None
        yield message("tool", output, toolCallId=call_id, isError=failed)
    if parts := [_part(block) for block in blocks(record) if block.get("type") != "tool_result"]:
        said = message("user", parts)
        if record.get("isCompactSummary"):
            kind = "compaction_summary"
        elif record.get("isMeta") or text_of(said).startswith("[Request interrupted by user"):
            kind = "injection"
        else:
            kind = "local_command" if text_of(said).startswith(_LOCAL) else "user"
        yield said | {"origin": {"kind": kind}}


def _from_attachment(record: Record) -> Iterator[Message]:
    attachment = table(record.get("attachment"))
    origin = {"kind": "injection", "variant": attachment.get("type")}
    for rendered in parts_of(record.get("rendered")):
        parts = [_part(block) for block in parts_of(rendered.get("content"))]
        yield message(str(record.get("renderedRole") or "user"), parts, origin=origin)
    if "rendered" not in record and attachment.get("type") == "queued_command":
        parts = [_part(block) for block in parts_of(attachment.get("prompt"))]
        yield message("user", parts, origin={"kind": "user", "inTurn": True})


def messages(records: Iterable[Record], *, running: bool, compacted: bool) -> list[Message]:
    tree, found = _Tree(records), []
    open_id, reply = None, message("assistant", None)
    for record in _with_parallel_calls(tree.path(compacted=compacted), tree.nodes):
        match record.get("type"):
            case "assistant" if not record.get("isApiErrorMessage"):
                if reply_id(record) != open_id:
                    open_id, reply = reply_id(record), message("assistant", None)
                    found.append(reply)
                _add_blocks(reply, record)
            case "user":
                found += _from_user(record)
                open_id = open_id if blocks(record, "tool_result") else None
            case "attachment":
                found += _from_attachment(record)
            case "system" if record.get("subtype") == "local_command":
                printed = parts_of(record.get("content"))
                found.append(message("user", printed, origin={"kind": "local_command"}))
    return list(paired(found, running=running))
