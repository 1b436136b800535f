import base64
import hashlib
import json
import subprocess
import sys

import pytest

from qarig.wire_log import (
    AppendLog,
    AsyncAppendLog,
    LogLockedError,
    Recorder,
    RecordError,
    StorageError,
    assert_transcript,
    read_messages,
    text_of,
)

PAYLOAD = base64.b64encode(bytes(range(256)) * 12).decode()


def image(payload=PAYLOAD):
    return [{"type": "image_url", "imageUrl": {"url": f"data:image/png;base64,{payload}"}}]


def stored(folder):
    return [json.loads(line) for line in (folder / "wire.jsonl").read_bytes().splitlines()]


def test_one_header_stamps_and_a_restore_that_writes_nothing(tmp_path):
    origin = {"kind": "injection", "variant": "host"}
    with Recorder.open(tmp_path, agent_id="main", clock=lambda: 7) as recorder:
        message = recorder.append_system_reminder(" Remember this. ", origin)
        with pytest.raises(LogLockedError):
            Recorder.open(tmp_path)
    assert text_of(message) == "<system-reminder>\nRemember this.\n</system-reminder>"
    with Recorder.open(tmp_path, clock=lambda: 8) as recorder:
        assert recorder.messages == [message]
        assert recorder.append_system_reminder(text_of(message), origin) == message
        recorder.restore([])
        assert recorder.messages == []
        recorder.restore(tmp_path / "wire.jsonl")
        assert recorder.messages == [message]
    header, first, _ = stored(tmp_path)
    assert header == {"type": "metadata", "protocol_version": "1.5", "created_at": 7}
    kind = "context.append_system_reminder"
    assert first == {"type": kind, "agentId": "main", "args": ["Remember this.", origin], "time": 7}


def test_two_recorders_of_one_log_write_one_header(wire_log):
    for recorder in [Recorder(wire_log, "main"), Recorder(wire_log, "main")]:
        recorder.clear()
    kinds = [record["type"] for record in wire_log.read("main", "wire.jsonl")]
    assert kinds == ["metadata", "context.clear", "context.clear"]


async def test_operations_replay_to_the_same_messages(tmp_path):
    async with AsyncAppendLog(tmp_path) as log, Recorder(log, "main") as recorder:
        recorder.append_message("user", "gone")
        recorder.clear()
        recorder.append(*({"role": "user", "content": text} for text in "abcdef"))
        recorder.replace(0, {"role": "user", "content": "A"})
        recorder.remove(1, 1)
        recorder.undo()
        assert [text_of(message) for message in recorder.messages] == ["A", "d", "e"]
        recorder.compact("sum", count=2)
        await recorder.aflush()
        assert [text_of(message) for message in recorder.messages] == ["sum", "e"]
        assert read_messages(tmp_path / "main") == recorder.messages


def test_a_refused_record_changes_neither_the_log_nor_the_messages(faulty_storage):
    recorder = Recorder(AppendLog(faulty_storage, max_pending=100), "main")
    recorder.append_message("user", "kept")
    recorder.flush()
    with pytest.raises(RecordError, match="no message 0"):
        recorder.remove(0, 0)
    faulty_storage.disk_full()
    recorder.append_message("user", "pending")
    with pytest.raises(StorageError):
        recorder.append_message("user", "refused")
    recorder.messages[0]["content"].clear()
    assert [text_of(message) for message in recorder.messages] == ["kept", "pending"]
    assert len(list(recorder.records())) == 3


def test_types_of_ones_own(wire_recorder):
    def pin(history, record):
        history.state.setdefault("pins", []).extend(record["args"])

    wire_recorder.record("note.pin", "early")
    wire_recorder.register("note.pin", pin)
    wire_recorder.record("note.pin", "late")
    assert wire_recorder.state == {"pins": ["early", "late"]}
    with pytest.raises(RecordError, match="built in"):
        wire_recorder.register("context.clear", pin)


def test_large_media_go_to_one_blob_and_come_back(tmp_path):
    inline = [image(PAYLOAD[4:]), image(PAYLOAD + "QR=="), image(PAYLOAD + "\n")]
    with Recorder.open(tmp_path) as recorder:
        for content in (image(), image(), *inline):
            recorder.append_message("user", content)
    (blob,) = (tmp_path / "blobs").iterdir()
    assert blob.name == hashlib.sha256(PAYLOAD.encode()).hexdigest()
    assert blob.read_bytes() == base64.b64decode(PAYLOAD)
    assert (tmp_path / "wire.jsonl").read_text().count(f"blobref:image/png;{blob.name}") == 2
    assert [m["content"] for m in read_messages(tmp_path)] == [image(), image(), *inline]
    blob.write_bytes(b"altered")
    assert read_messages(tmp_path)[0]["content"][0]["imageUrl"]["url"] == "[media missing]"


def test_media_stay_inline_when_their_blob_cannot_be_written(faulty_storage):
    with Recorder(AppendLog(faulty_storage), "main") as recorder:
        faulty_storage.fail("rename")
        recorder.append_message("user", image())
    assert Recorder(AppendLog(faulty_storage.restart()), "main").messages[0]["content"] == image()


def test_a_golden_transcript_ignores_ids_but_not_meaning(logs, tmp_path):
    golden = tmp_path / "golden" / "chat.jsonl"
    with pytest.raises(AssertionError, match="no golden transcript"):
        assert_transcript(logs.chat(), golden, update=False)
    assert_transcript(logs.chat(), golden, update=True)
    assert_transcript(logs.write(logs.chat("other-id")), golden, update=False)
    changed = [*logs.chat()[:-3], *logs.step(logs.text("Beta."))]
    with pytest.raises(AssertionError, match=r"-  \| Alpha.\n\+  \| Beta."):
        assert_transcript(changed, golden, update=False)
    with pytest.raises(AssertionError, match="no messages"):
        assert_transcript([logs.header], golden, update=True)


def test_a_record_that_cannot_be_applied_fails_a_golden_comparison(logs):
    golden = logs.write(logs.chat(), "golden.jsonl")
    records = [*logs.chat(), {"type": "context.append_message", "message": 3}]
    for actual in (records, logs.write(records)):
        with pytest.raises(AssertionError, match="damaged: record 10"):
            assert_transcript(actual, golden, update=False)


USERS_TESTS = """
import sys

def test_chat(request):
    assert "qarig.wire_log.recorder" not in sys.modules
    recorder = request.getfixturevalue("wire_recorder")
    recorder.append_message("user", "hi")
    request.getfixturevalue("wire_golden")(recorder)
"""


def test_the_fixtures_and_the_update_flag(tmp_path):
    def run(*flags):
        command = [sys.executable, "-m", "pytest", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).returncode

    (tmp_path / "test_chat.py").write_text(USERS_TESTS)
    assert [run(), run("--qa-update-golden"), run()] == [1, 0, 0]
    assert (tmp_path / "golden/test_chat/test_chat.jsonl").is_file()
