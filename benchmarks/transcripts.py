"""Long transcripts in each format, with tool calls, and an undo or a branch every five turns."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import orjson

Records = Iterator[dict[str, Any]]
OUTPUT = "The quick brown fox jumps over the lazy dog.\n" * 20


def kimi_code(turn: int, answer: str) -> Records:
    def say(role: str, text: str, **more: object) -> dict[str, Any]:
        message = {"role": role, "content": text, **more}
        return {"type": "context.append_message", "message": message, "time": turn}

    yield say("user", f"question {turn}")
    yield say("assistant", "", toolCalls=[{"id": f"c{turn}", "name": "Read", "arguments": "{}"}])
    yield say("tool", OUTPUT, toolCallId=f"c{turn}")
    yield say("assistant", answer)
    if turn % 5 == 4:
        yield {"type": "context.undo", "count": 1, "time": turn}


def claude_code(turn: int, answer: str) -> Records:
    call = [{"type": "tool_use", "id": f"c{turn}", "name": "Read", "input": {}}]
    result = [{"type": "tool_result", "tool_use_id": f"c{turn}", "content": OUTPUT}]
    parent = f"{turn - (1 if turn % 5 else 2)}-3" if turn else None
    for step, content in enumerate([f"question {turn}", call, result, answer]):
        role, uuid = "assistant" if step % 2 else "user", f"{turn}-{step}"
        message = {"id": f"m{uuid}", "role": role, "content": content}
        yield {"parentUuid": parent, "uuid": uuid, "type": role, "message": message}
        parent = uuid


def codex(turn: int, answer: str) -> Records:
    if not turn:
        yield {"type": "session_meta", "payload": {"id": "thread"}}
    for payload in (
        {"type": "message", "role": "user", "content": f"question {turn}"},
        {"type": "function_call", "call_id": f"c{turn}", "name": "Read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": f"c{turn}", "output": OUTPUT},
        {"type": "message", "role": "assistant", "content": answer},
    ):
        yield {"type": "response_item", "payload": payload}
    if turn % 5 == 4:
        yield {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}


FORMATS = {"Kimi Code": kimi_code, "Claude Code": claude_code, "Codex": codex}


def write_transcript(path: Path, format: str, size: int, *, changed: bool) -> None:
    """With `changed`, every second answer differs."""
    ordinals, turns = count(), count()
    with path.open("wb") as file:
        while file.tell() < size:
            answer = f"answer {(turn := next(turns)) + (changed and turn % 2)}"
            for record in FORMATS[format](turn, answer):
                record |= {"ordinal": next(ordinals)} if format == "Codex" else {}
                file.write(orjson.dumps(record) + b"\n")
