"""The real Claude Code and Codex write transcripts, and resume the ones that we repaired."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qarig.model_fake import FakeModel, Reply, ToolCall
from qarig.wire_log import read_messages, text_of

CLIENTS = runpy.run_path(str(Path(__file__).with_name("clients.py")))


def wire(*words):
    command = [sys.executable, "-m", "qarig.cli", "wire", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


class Session:
    """Its first turn has two parallel calls, whose results are WALNUT and PECAN."""

    def __init__(self, client, fake, home):
        self.client, self.fake, self.home = client, fake, home
        (home / "work").mkdir(parents=True, exist_ok=True)
        calls = []
        for number, nut in enumerate(["WALNUT", "PECAN"]):
            (note := home / f"work/{number}.txt").write_text(nut)
            read = ToolCall(name="Read", arguments={"file_path": str(note)})
            run = ToolCall(name="exec", arguments=f'text("{nut.lower()}".toUpperCase())')
            calls.append(read if client == "claude" else run)
        fake.script(Reply(text="Looking.", tool_calls=calls), "Two nuts.")
        self.start()
        fake.reset()

    def start(self):
        return self.run(*["-p"] * (self.client == "claude"), "Read both")

    def run(self, *words):
        return CLIENTS[self.client](self.fake, self.home, *words)

    def resume(self, prompt, *options):
        going_on = ["--continue", "-p"] if self.client == "claude" else ["resume", "--last"]
        self.run(*options, *going_on, prompt)
        return self.fake.journal[-1].request

    @property
    def file(self):
        folders = (".claude/projects/*", ".codex/sessions/*/*/*")
        files = [file for folder in folders for file in self.home.glob(f"{folder}/*.jsonl")]
        return max(files, key=lambda file: file.stat().st_mtime)

    def assert_sends_our_context(self, prompt):
        ours = [turn for message in read_messages(self.file) for turn in our_turns(message)]
        request = self.resume(prompt)
        sent = [turn for message in request.messages for turn in sent_turns(message)]
        assert sent == [*ours, ("user", prompt)]


def spoken(role, text):
    """A client places its reminders anew in each request, so they are no turns."""
    is_reminder = re.match(r"\s*<(system-reminder|environment_context)>", text)
    return [(role, text.strip())] if role in ("user", "assistant") and not is_reminder else []


def our_turns(message):
    if message["role"] == "tool":
        return [("result", message["toolCallId"], "".join(text_of(message).split()))]
    texts = [part["text"] for part in message["content"] if part["type"] == "text"]
    calls = [("call", call["id"], call["name"]) for call in message["toolCalls"]]
    return [turn for text in texts for turn in spoken(message["role"], text)] + calls


def sent_turns(message):
    for block in message.blocks:
        if block.kind == "text":
            yield from spoken(message.role, block.text)
        elif block.kind == "call":
            yield "call", block.id, block.name
        elif block.kind == "result":
            yield "result", block.id, "".join(block.text.split())


@pytest.fixture
def fake():
    with FakeModel(allowed_tools=[]) as fake:
        yield fake


def test_claude_code_sends_our_context_after_calls_a_branch_and_a_compaction(fake, tmp_path):
    session = Session("claude", fake, tmp_path)
    records = map(json.loads, session.file.read_text().splitlines())
    tip = [record["uuid"] for record in records if record["type"] == "assistant"][-1]
    session.assert_sends_our_context("echo:abandoned")
    session.run("--resume", session.file.stem, "--resume-session-at", tip, "-p", "echo:branch")
    session.assert_sends_our_context("echo:three")
    session.resume("/compact")
    assert "compact_boundary" in session.file.read_text()
    session.assert_sends_our_context("echo:four")
    session.assert_sends_our_context("echo:five")
    assert wire("check", session.file).stdout.endswith("no damage\n")


def test_codex_sends_our_context_after_calls_a_compaction_and_a_fork(fake, tmp_path):
    session = Session("codex", fake, tmp_path)
    session.assert_sends_our_context("echo:two")
    session.resume("echo:three", "-c", "model_auto_compact_token_limit=1000")
    assert '"compacted"' in session.file.read_text()
    session.assert_sends_our_context("echo:four")
    assert wire("check", session.file).stdout.endswith("no damage\n")
    session.run("fork", session.file.stem[-36:], "echo:fork")
    session.assert_sends_our_context("echo:five")
    assert wire("check", session.file).stdout.endswith("no damage\n")


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_script_replays_a_session(client, fake, tmp_path):
    session = Session(client, fake, tmp_path)
    assert wire("script", session.file, "-o", tmp_path / "rules.json").returncode == 0
    fake.load(tmp_path / "rules.json")
    assert "Two nuts." in session.start()
    assert "PECAN" in fake.journal[-1].request.result_text


def at(*marks, change):
    """Changes the first line that has all the marks."""

    def damage(lines):
        index = next(i for i, line in enumerate(lines) if all(mark in line for mark in marks))
        lines[index] = change(lines[index])

    return damage


def first(change):
    return at(b"{", change=change)


def last(change):
    return lambda lines: lines.append(change(lines.pop()))


def lost(line):
    return b""


def rewritten(line):
    return line[: len(line) // 2] + line


def orphaned(line):
    return json.dumps(json.loads(line) | {"parentUuid": "gone"}).encode() + b"\n"


USE, RESULT = (b'"parentUuid"', b'"type":"tool_use"'), (b'"parentUuid"', b'"type":"tool_result"')
REPLY = (b'"parentUuid"', b"Two nuts.")
CALL, OUTPUT = b'"type":"custom_tool_call"', b'"type":"custom_tool_call_output"'
ALL = ("Read both", "Looking.", "WALNUT", "PECAN", "Two nuts.")
DAMAGE = {
    "claude: torn and glued": (at(*REPLY, change=rewritten), ALL),
    "claude: NUL line": (at(*USE, change=lambda line: b"\0" * len(line) + b"\n"), ALL),
    "claude: missing parent": (at(*REPLY, change=orphaned), ALL),
    "claude: lost first call": (at(*USE, b"0.txt", change=lost), ALL),
    "claude: lost last call": (at(*USE, b"1.txt", change=lost), ALL),
    "claude: lost result": (at(*RESULT, b"WALNUT", change=lost), ("was lost", *ALL[3:])),
    "claude: lost other result": (at(*RESULT, b"PECAN", change=lost), ("was lost", *ALL[:3])),
    "claude: BOM": (first(lambda line: b"\xef\xbb\xbf" + line), ALL),
    "codex: torn and rewritten": (at(OUTPUT, change=rewritten), ALL),
    "codex: torn character": (last(lambda line: line + b'{"text":"\xe2\x82'), ALL),
    "codex: BOM": (first(lambda line: b"\xef\xbb\xbf" + line), ALL),
    "codex: no ordinal": (last(lambda line: re.sub(rb'"ordinal":\d+,', b"", line)), ALL),
    "codex: NUL in a name": (at(CALL, change=lambda s: s.replace(b'"exec', b'"ex\\u0000ec')), ALL),
    "codex: lost call": (at(CALL, change=lost), ALL),
    "codex: lost result": (at(OUTPUT, b"WALNUT", change=lost), ("was lost", *ALL[3:])),
    "codex: lost header": (first(lost), ALL),
}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    with FakeModel(allowed_tools=[]) as fake:
        sessions = [Session(c, fake, tmp_path_factory.mktemp(c)) for c in ("claude", "codex")]
        yield {session.client: (session, session.file.read_bytes()) for session in sessions}


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_client_resumes_what_was_repaired(kind, healthy):
    (session, content), (damage, expected) = healthy[kind.partition(":")[0]], DAMAGE[kind]
    file, lines = session.file, content.splitlines(keepends=True)
    damage(lines)
    shutil.rmtree(file.parent)
    file.parent.mkdir()
    file.write_bytes(b"".join(lines))
    for index in session.home.glob(".codex/*.sqlite*"):
        index.unlink()
    assert wire("check", file).returncode == 1
    assert wire("repair", file, "--in-place").returncode == 0
    assert (checked := wire("check", file)).stdout.endswith("no damage\n"), checked.stdout
    request = session.resume("echo:again")
    assert [text for text in expected if text not in request.prompt] == []
    assert "\\u0000" not in json.dumps(request.body)
    assert session.fake.journal[-1].status == 200
