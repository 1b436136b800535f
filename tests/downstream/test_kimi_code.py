"""The real Kimi Code, on our fake model."""

import json
import os
import subprocess
import sys

import pytest

from qarig.core import Child
from qarig.model_fake import FakeModel, Reply, ToolCall
from qarig.wire_log import Recorder, read_messages, text_of

CONFIG = """
default_model = "fake"
telemetry = false

[providers.local]
type = "openai"
base_url = "{url}/v1"
api_key = "{key}"

[models.fake]
provider = "local"
model = "fake"
max_context_size = 200000
capabilities = ["tool_use"]

[model_catalog]
refresh_on_start = false
refresh_interval_ms = 0
"""


class Kimi:
    def __init__(self, folder, fake):
        self.fake, self.home, self.project = fake, folder / "home", folder / "project"
        self.home.mkdir()
        self.project.mkdir()
        (self.home / "config.toml").write_text(CONFIG.format(url=fake.url, key=fake.key))

    def ask(self, prompt, *flags):
        """The messages of the last request of this turn, without the system prompt."""
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "KIMI_CODE_HOME": str(self.home),
            "KIMI_DISABLE_TELEMETRY": "1",
            "KIMI_CODE_NO_AUTO_UPDATE": "1",
        }
        command = [os.environ["KIMI_NODE"], os.environ["KIMI_MAIN"], *flags, "-p", prompt]
        with Child(command, env=env, cwd=self.project) as child:
            assert child.wait(timeout=180) == 0, child.tail()
        body = self.fake.journal[-1].body
        body = body if isinstance(body, dict) else json.loads(body)
        return [message for message in body["messages"] if message["role"] != "system"]

    @property
    def log(self):
        (path,) = self.home.glob("sessions/*/*/agents/main/wire.jsonl")
        return path


@pytest.fixture
def kimi(tmp_path):
    with FakeModel(allowed_tools=[]) as fake:
        yield Kimi(tmp_path, fake)


def sent_text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def assert_folds_to(messages, sent):
    assert [m["role"] for m in messages] == [m["role"] for m in sent]
    for ours, theirs in zip(messages, sent, strict=True):
        if ours["role"] == "tool":
            # A request decorates a tool's text; the log does not.
            assert text_of(ours)
            assert text_of(ours) in sent_text(theirs)
            assert ours["toolCallId"] == theirs["tool_call_id"]
        else:
            assert text_of(ours) == sent_text(theirs)
        assert [(c["id"], c["name"], c["arguments"]) for c in ours["toolCalls"]] == [
            (c["id"], c["function"]["name"], c["function"]["arguments"])
            for c in theirs.get("tool_calls", [])
        ]


def qa_wire(*arguments):
    command = [sys.executable, "-m", "qarig.cli", "wire", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=120).returncode


def test_we_fold_its_log_to_what_it_sent(kimi):
    (kimi.project / "a.txt").write_text("alpha\n")
    read = Reply(text="Reading.", tool_calls=[ToolCall(name="Read", arguments={"path": "a.txt"})])
    kimi.fake.script(read, "It says alpha.", "Done.", contains="Read a.txt")
    kimi.ask("Read a.txt, 请.")
    sent = kimi.ask("Thanks.", "-c")

    *history, reply = read_messages(kimi.log)
    assert "tool" in [message["role"] for message in history]
    assert_folds_to(history, sent)
    assert text_of(reply) == "Done."
    assert qa_wire("check", kimi.log) == 0


def test_it_resumes_a_log_that_we_repaired(kimi):
    kimi.fake.script("Answer one.", "Answer two.", "Answer three.", contains="Question one")
    kimi.ask("Question one.")
    kimi.ask("Question two.", "-c")
    history = read_messages(kimi.log)
    lines = kimi.log.read_bytes().splitlines(keepends=True)
    usage = next(i for i, line in enumerate(lines) if b'"usage.record"' in line)
    lines[0] = bytes(len(lines[0]))
    lines[usage] = lines[usage][:40]
    kimi.log.write_bytes(b"".join(lines) + b'{"type":"turn.prom')

    assert qa_wire("check", kimi.log) == 1
    assert qa_wire("repair", kimi.log, "--in-place") == 0
    sent = kimi.ask("Question three.", "-c")

    assert {"Answer one.", "Question two.", "Answer two."} <= set(map(sent_text, sent))
    assert_folds_to(history, sent[: len(history)])
    assert_folds_to(read_messages(kimi.log)[:-1], sent)


def test_it_follows_a_branch_that_we_wrote_and_renumbered(kimi):
    kimi.fake.script("Answer one.", "Answer two.", contains="Question one")
    kimi.ask("Question one.")
    with Recorder.open(kimi.log, agent_id="main") as recorder:
        recorder.append_message("user", "Ours, kept.")
        recorder.append_message("assistant", "Noted.")
        fork = len(list(recorder.records()))
        recorder.append_message("user", "Ours, undone.")
        base = {"branch": "main", "line": fork}
        recorder.record("agent.switched", branch="b1", base=base, legacyUndoLine=fork + 3)
        recorder.undo()
    lines = kimi.log.read_bytes().splitlines(keepends=True)
    usage = next(i for i, line in enumerate(lines) if b'"usage.record"' in line)
    lines[usage] = bytes(len(lines[usage]))
    kimi.log.write_bytes(b"".join(lines))

    assert qa_wire("repair", kimi.log, "--in-place") == 0
    sent = kimi.ask("Question two.", "-c")

    texts = list(map(sent_text, sent))
    assert "Noted." in texts
    assert not any("undone" in text for text in texts)
    assert_folds_to(read_messages(kimi.log)[:-1], sent)


def prompt(recorder, text):
    """As the manual says for a prompt that may be undone."""
    recorder.record("turn.prompt", input=[{"type": "text", "text": text}], origin={"kind": "user"})
    recorder.append_message("user", text)


def test_our_undo_leaves_its_own_turn(kimi):
    kimi.ask("Question one.")
    with Recorder.open(kimi.log) as recorder:
        prompt(recorder, "Undone.")
        recorder.undo()
    sent = kimi.ask("Question two.", "-c")

    assert sent_text(sent[0]) == "Question one."
    assert "Undone." not in map(sent_text, sent)
    assert_folds_to(read_messages(kimi.log)[:-1], sent)


def test_it_resumes_our_clear_compaction_and_undo(kimi):
    kimi.ask("Question one.")
    with Recorder.open(kimi.log) as recorder:
        recorder.clear()
        recorder.append_message("user", "Compacted away.")
        recorder.compact("Our summary.")
        prompt(recorder, "Undone.")
        recorder.undo()
    sent = kimi.ask("Question two.", "-c")

    assert list(map(sent_text, sent))[:2] == ["Our summary.", "Question two."]
    assert_folds_to(read_messages(kimi.log)[:-1], sent)
