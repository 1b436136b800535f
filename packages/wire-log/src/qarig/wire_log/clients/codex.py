"""A Codex rollout is a list. Its `response_item` records are the items of the Responses API.

The `event_msg` records tell the same story to the UI, so only a rollback among them counts.
"""

import json
import re
from collections.abc import Iterable

from qarig.wire_log.clients.common import paired, parts_of, table
from qarig.wire_log.codec import Record
from qarig.wire_log.replay.messages import Message, is_prompt, message, text_of

OUTPUT_OF = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "local_shell_call": "function_call_output",
    "tool_search_call": "tool_search_output",
}
"""Each kind of call that the client answers, with the kind of its answer."""

FORK_END = "end_ordinal_exclusive"

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_SEALED_SUMMARY = "[earlier messages were compacted; the vendor encrypts the summary]"
_INJECTED = re.compile(r"\s*(<([a-z_]+)>.*</\2>\s*|# AGENTS\.md instructions.*)", re.DOTALL)


def is_codex(record: Record) -> bool:
    return record.get("type") in _TYPES and isinstance(record.get("payload"), dict)


def item_of(record: Record) -> Record:
    return table(record.get("payload")) if record.get("type") == "response_item" else {}


def is_call(item: Record) -> bool:
    return str(item.get("type")) in OUTPUT_OF and bool(item.get("call_id"))


def is_output(item: Record) -> bool:
    return item.get("type") in OUTPUT_OF.values() and bool(item.get("call_id"))


def _part(part: Record) -> Record:
    match part:
        case {"type": "input_text" | "output_text" | "text"}:
            return {"type": "text", "text": str(part.get("text", ""))}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "imageUrl": {"url": url}}
    return part


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _said(item: Record, summary: object) -> Message:
    said = message(str(item.get("role")), [_part(part) for part in parts_of(item.get("content"))])
    kinds = table(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
    if isinstance(kinds, list) and kinds and "unknown" not in kinds:
        typed = any(str(kind).startswith("user.") for kind in kinds)
    else:
        typed = not _INJECTED.fullmatch(text_of(said))
    if summary and text_of(said) == summary:
        return said | {"origin": {"kind": "compaction_summary"}}
    return said | {"origin": {"kind": "user" if typed and said["role"] == "user" else "injection"}}


def _add_to_reply(reply: Message, item: Record) -> None:
    if is_call(item):
        given = next((item[key] for key in ("arguments", "input", "action") if key in item), "")
        name = item.get("name") or item["type"].removesuffix("_call")
        call = {"id": str(item["call_id"]), "name": name, "arguments": _as_text(given)}
        call |= {"namespace": item["namespace"]} if item.get("namespace") else {}
        reply["toolCalls"].append({"type": "function", **call})
    elif item.get("type") == "reasoning":
        pieces = parts_of(item.get("summary")) or parts_of(item.get("content"))
        thought = {"type": "think", "think": "\n\n".join(str(p.get("text", "")) for p in pieces)}
        sealed = item.get("encrypted_content")
        reply["content"].append(thought | ({"encrypted": sealed} if sealed else {}))
    elif item.get("type") == "message":
        reply["content"] += map(_part, parts_of(item.get("content")))
    else:
        reply["content"].append(item)


def _add(history: list[Message], item: Record, summary: object = None) -> None:
    kind = str(item.get("type"))
    if is_output(item):
        output = item.get("output", _as_text(item.get("tools")))
        parts = [_part(p) for p in parts_of(table(output).get("content", output))]
        history.append(message("tool", parts, toolCallId=str(item["call_id"])))
    elif kind == "message" and item.get("role") != "assistant":
        history.append(_said(item, summary))
    elif kind in ("compaction", "compaction_summary"):
        history.append(message("user", _SEALED_SUMMARY, origin={"kind": "compaction_summary"}))
    elif kind in ("message", "reasoning") or kind.endswith("_call"):
        if not history or history[-1]["role"] != "assistant":
            history.append(message("assistant", None))
        _add_to_reply(history[-1], item)


def _after_compaction(history: list[Message], payload: Record) -> list[Message]:
    summary = payload.get("message")
    if not isinstance(items := payload.get("replacement_history"), list):
        last = message("user", str(summary), origin={"kind": "compaction_summary"})
        return [*filter(is_prompt, history), last]
    replacement: list[Message] = []
    for item in parts_of(items):
        _add(replacement, item, summary)
    return replacement


def _roll_back(history: list[Message], turns: int) -> None:
    for index in reversed(range(len(history))):
        if turns <= 0:
            break
        if is_prompt(history[index]):
            del history[index:]
            turns -= 1


def messages(records: Iterable[Record], *, running: bool, compacted: bool) -> list[Message]:
    history: list[Message] = []
    for record in records:
        match record:
            case {"metadata": {"compaction_output": True}}:
                pass
            case {"type": "response_item", "payload": dict(item)}:
                _add(history, item)
            case {"type": "compacted", "payload": dict(payload)} if compacted:
                history = _after_compaction(history, payload)
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(turns)}}:
                _roll_back(history, turns)
    return list(paired(history, running=running))
