import base64
import gc
import json
import re
import sys

import pytest
from typer.testing import CliRunner

from qarig.core import Child, UsageError, wait_for_sync
from qarig.wire_log import Context, Recorder, read_messages, text_of
from qarig.wire_log.commands import app

KEY = "sk-" + "a1B2c3D4" * 5
PICTURE = "data:image/png;base64," + base64.b64encode(bytes(4000)).decode()


@pytest.fixture
def damaged(logs):
    lines = logs.lines(logs.chat())
    lines[1] = b'{"type":"usage.rec' + lines[1]
    lines[2] = lines[2].rstrip()
    lines[5] = bytes(9) + lines[5]
    return logs.write(b"".join(lines))


@pytest.fixture
def with_picture(tmp_path):
    with Recorder.open(tmp_path / "agent") as recorder:
        recorder.append_message("user", [{"type": "image_url", "imageUrl": {"url": PICTURE}}])
    return tmp_path / "agent"


def test_check_names_each_place_and_context_reads_past_them(logs, damaged, qa):
    result, data = qa("check", damaged), damaged.read_bytes()
    assert result.returncode == 1
    assert f"line 2, byte {data.index(b'usage.rec') - 9}: torn" in result.stdout
    assert f"line 5, byte {data.index(0)}: nul" in result.stdout
    assert "glued" in result.stdout
    result = qa("context", damaged)
    assert json.loads(result.stdout) == Context(logs.chat()).messages
    assert (result.returncode, result.stderr.count("warning")) == (0, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_from_windows_that_was_interrupted_only_warns(logs, qa, encoding):
    text = b"\r\n".join(logs.lines(logs.chat()[:4])).decode()
    result = qa("check", logs.write(text.encode(encoding)))
    assert result.returncode == 0
    assert "warning: interrupted: the tool call c1 has no result" in result.stdout


def test_bad_input_is_status_2(logs, qa):
    assert qa("check", "nowhere.jsonl").returncode == 2
    for command in ("context", "repair"):
        result = qa(command, logs.write(b"just text\n"))
        assert (result.returncode, "no whole record" in result.stderr) == (2, True)


def test_blobs_are_checked_and_follow_a_copy(with_picture, qa, tmp_path):
    assert qa("repair", with_picture, "-o", "copy/wire.jsonl").returncode == 0
    (blob,) = (with_picture / "blobs").iterdir()
    blob.write_bytes(b"other")
    result = qa("check", with_picture)
    assert (result.returncode, "altered blob" in result.stdout) == (1, True)
    blob.unlink()
    assert "missing blob" in qa("check", with_picture).stdout
    assert read_messages(tmp_path / "copy")[0]["content"][0]["imageUrl"]["url"] == PICTURE


def test_repair_keeps_the_original_and_sets_bytes_aside(damaged, qa, tmp_path):
    original = damaged.read_bytes() + b'{"type":"context.append_message","message":3}\n'
    damaged.write_bytes(original)
    assert qa("repair", damaged).returncode == 0
    assert damaged.read_bytes() == original
    assert qa("repair", damaged, "-o", "wire.repaired.jsonl").returncode == 2
    assert qa("repair", damaged, "--in-place").returncode == 0
    assert (tmp_path / "wire.jsonl.bak").read_bytes() == original
    aside = (tmp_path / "wire.jsonl.set-aside").read_bytes()
    assert all(part in aside for part in (b'{"type":"usage.rec', bytes(9), b'"message":3'))
    assert qa("check", damaged).returncode == 0
    assert read_messages(damaged) == read_messages(tmp_path / "wire.jsonl.bak")


def test_repair_leaves_a_log_with_a_writer_alone(qa, tmp_path):
    with Recorder.open(tmp_path):
        assert "another writer" in qa("repair", tmp_path, "--in-place").stderr


def test_redact_reaches_fields_split_streams_and_damage(logs, qa, tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "plain-words")
    reply = [logs.text(f"It is {KEY[:9]}"), logs.text(f"{KEY[9:]}.")]
    tool = [logs.call(password="hunter2", n=2**70), logs.result("plain-words")]
    records = [logs.header, logs.say(f"use {KEY}"), *logs.step(*reply, *tool)]
    path = logs.write(b"".join(logs.lines(records)) + f'{{"torn":"\xe9 {KEY}'.encode("latin-1"))
    assert qa("redact", path, "--secret-env", "MINE", "-o", "out/wire.jsonl").returncode == 0
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert b"torn" in written
    assert not any(s.encode() in written for s in (KEY[9:], "hunter2", "plain-words"))
    messages = read_messages(tmp_path / "out")
    assert list(map(text_of, messages)) == ["use [REDACTED]", "It is [REDACTED].", "[REDACTED]"]
    arguments = json.loads(messages[1]["toolCalls"][0]["arguments"])
    assert arguments == {"password": "[REDACTED]", "n": 2**70}


def test_redact_rejoins_the_streams_of_subagents_that_interleave(logs, qa, tmp_path):
    def piece(text):
        return logs.cli("ContentPart", type="text", text=text)

    records = [
        logs.subagent("a", piece(KEY[:5])),
        logs.subagent("b", logs.cli("StepBegin")),
        logs.subagent("b", piece("other words")),
        logs.subagent("a", piece(KEY[5:])),
    ]
    assert qa("redact", logs.write(records), "-o", "out.jsonl").returncode == 0
    written = (tmp_path / "out.jsonl").read_text()
    assert KEY[5:] not in written
    assert "other words" in written


def test_context_is_unchanged_while_show_is_safe(logs, qa, tmp_path):
    text = f"<script>x</script> \x1b[2J [bold]{KEY} \x9b"
    path = logs.write([logs.say(text)])
    assert text_of(json.loads(qa("context", path).stdout)[0]) == text
    assert "\\x1b[2J [bold][REDACTED]" in qa("show", path).stdout
    assert qa("show", path, "--html", "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert KEY not in page
    assert qa("show", path, "--html", path).returncode == 2


def test_diff_compares_meaning(logs, qa):
    old = logs.write(logs.chat(), "old.jsonl")
    same = [*logs.chat("c7")[:-3], *logs.step(logs.text("Al"), logs.text("pha."))]
    assert qa("diff", old, logs.write(same)).returncode == 0
    result = qa("diff", old, logs.write([*same, logs.say("more")]))
    assert (result.returncode, "+  | more" in result.stdout) == (1, True)
    plain = [logs.write([{"n": n}], f"{n}.jsonl") for n in (1, 2)]
    assert qa("diff", *plain).returncode == 1


def test_follow_prints_what_comes_and_waits_for_whole_lines(logs):
    lines = logs.lines(logs.chat())
    path = logs.write(b"".join(lines[:4]) + lines[4][:20])
    with Child([sys.executable, "-m", "qarig.cli", "wire", "show", "-f", path]) as child:
        wait_for_sync(lambda: "-> Read" in child.output, timeout=60)
        with path.open("ab") as file:
            file.write(lines[4][20:] + b"".join(lines[5:]))
        wait_for_sync(lambda: "Alpha." in child.output, timeout=60)
        assert not any(word in child.output for word in ("warning", "failed", "changed"))
        assert child.output.count("-> Read") == 1


def test_the_contract_blames_a_users_store(qa, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from qarig.wire_log.defects.stores import never_syncs as make\n"
    )
    result = qa("contract", "--store", "mine:make", "--only", "flush.syncs")
    assert result.returncode == 1
    assert "qa wire contract --store mine:make" in result.stdout


def test_refusing_everything_is_not_keeping_values_exactly(qa, tmp_path):
    (tmp_path / "mine.py").write_text("def make(folder):\n    raise OSError('broken')\n")
    result = qa("contract", "--store", "mine:make", "--only", "append.exact-values")
    assert (result.returncode, "broken" in result.stdout) == (1, True)


def test_a_slow_store_passes_and_a_hung_one_gets_no_more_checks(qa, tmp_path):
    (tmp_path / "qa.toml").write_text("[wire]\ntimeout = 1\n")
    (tmp_path / "mine.py").write_text(
        "import time\n"
        "from qarig.wire_log import AppendLog\n"
        "class Slow(AppendLog):\n"
        "    pause = 0.03\n"
        "    def append(self, *entry):\n"
        "        time.sleep(self.pause)\n"
        "        super().append(*entry)\n"
        "class Hung(Slow):\n"
        "    pause = 600\n"
    )
    assert qa("contract", "--store", "mine:Slow", "--only", "append.order").returncode == 0
    assert qa("contract", "--store", "mine:Hung", "--out", "out").returncode == 1
    first, *later = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert "did not answer within 1 s" in first["summary"]
    assert {result["blocked_by"] for result in later} == {"append.order"}


def test_no_text_of_a_log_becomes_a_ci_command(qa, logs):
    text = "::error::no\n##[error]no ##vso[task.complete]"
    message = {"role": "user", "content": [{"type": "text", "text": text}], "toolCalls": []}
    path = logs.write([{"type": "context.append_message", "message": message}])
    assert json.loads(qa("context", path).stdout)[0]["content"][0]["text"] == text
    for command in ("context", "show"):
        assert not re.search(r"(?m)^\s*::error|##\w*\[", qa(command, path).stdout)


@pytest.mark.parametrize("command", ["context", "script", "show", "diff"])
def test_a_command_that_fails_leaves_the_collector_on(tmp_path, command):
    missing = [str(tmp_path / "missing.jsonl")] * (2 if command == "diff" else 1)
    assert isinstance(CliRunner().invoke(app, [command, *missing]).exception, UsageError)
    assert gc.isenabled()
