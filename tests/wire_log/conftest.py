import json
import subprocess
import sys

import pytest


class Logs:
    """Builds small logs in Kimi Code's format."""

    header = {"type": "metadata", "protocol_version": "1.5", "created_at": 1}  # noqa: RUF012

    def __init__(self, folder):
        self.folder = folder

    def say(self, text, role="user", **fields):
        message = {"role": role, "content": [{"type": "text", "text": text}], "toolCalls": []}
        return {"type": "context.append_message", "message": message | fields, "time": 5}

    def event(self, kind, **fields):
        return {"type": "context.append_loop_event", "event": {"type": kind, **fields}, "time": 5}

    def text(self, text, step="s"):
        return self.event("content.part", stepUuid=step, part={"type": "text", "text": text})

    def call(self, call_id="c1", step="s", **args):
        return self.event("tool.call", stepUuid=step, toolCallId=call_id, name="Read", args=args)

    def result(self, output, call_id="c1"):
        return self.event("tool.result", toolCallId=call_id, result={"output": output})

    def step(self, *events):
        return [self.event("step.begin", uuid="s"), *events, self.event("step.end", uuid="s")]

    def undo(self, *, at, base, branch="b1", parent="main"):
        switch = {"branch": branch, "base": {"branch": parent, "line": base}}
        return [
            {"type": "agent.switched", **switch, "legacyUndoLine": at + 1, "time": 5},
            {"type": "context.undo", "count": 1, "time": 5},
            {"type": "context.undone", "time": 5},
        ]

    def chat(self, call_id="c1"):
        tool = self.step(self.call(call_id, path="a.txt"), self.result("alpha", call_id))
        return [self.header, self.say("Read 文件\u2028"), *tool, *self.step(self.text("Alpha."))]

    def cli(self, kind, **payload):
        return {"timestamp": 1.5, "message": {"type": kind, "payload": payload}}

    def subagent(self, call_id, record):
        return self.cli("SubagentEvent", parent_tool_call_id=call_id, event=record["message"])

    def lines(self, records):
        return [json.dumps(r, ensure_ascii=False).encode() + b"\n" for r in records]

    def write(self, content, name="wire.jsonl"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else b"".join(self.lines(content)))
        return path


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path)


@pytest.fixture
def qa(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "qarig.cli", "wire", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)

    return run
