import json

import pytest

from qarig.wire_log import Context, LogVersionError, read_messages, read_records, text_of
from qarig.wire_log.inspection.repair import rewrite_log


def texts(records):
    return [text_of(message) for message in Context(records).messages]


def test_a_tool_round(logs):
    _, asking, result, _ = Context(logs.chat()).messages
    call = {"type": "function", "id": "c1", "name": "Read", "arguments": '{"path":"a.txt"}'}
    assert asking == {"role": "assistant", "content": [], "toolCalls": [call]}
    assert (result["role"], result["toolCallId"], text_of(result)) == ("tool", "c1", "alpha")


def test_a_message_waits_for_the_result_and_strays_are_ignored(logs):
    strays = [logs.text("other step", step="t"), logs.result("unasked", "c9")]
    assert texts(logs.step(logs.call(), logs.say("hi"), *strays, logs.result("r"))) == [
        "",
        "r",
        "hi",
    ]


def test_a_killed_call_fails_and_an_empty_reply_goes(logs):
    begin = logs.event("step.begin", uuid="s")
    context = Context([*logs.step(logs.text(" ")), begin, logs.call(), logs.say("hi")])
    assert [(m["role"], m.get("isError")) for m in context.messages] == [
        ("assistant", None),
        ("tool", True),
        ("user", None),
    ]
    context.apply(logs.event("step.end", finishReason="interrupted"))
    context.apply(logs.result("late"))
    assert [text_of(message) for message in context.messages] == ["", "late", "hi"]


@pytest.mark.parametrize(("count", "left"), [(1, 3), (2, 1), (3, 7), (0, 7)])
def test_undo_counts_prompts_and_stops_at_a_summary(logs, count, left):
    records = [
        logs.say("old"),
        {"type": "context.apply_compaction", "summary": "sum", "compactedCount": 1},
        logs.say("/skill", origin={"kind": "skill_activation", "trigger": "user-slash"}),
        logs.say("a", "assistant"),
        logs.say("owned", origin={"kind": "injection", "ownerPromptId": "p"}),
        logs.say("two", id="p"),
        logs.say("steer", origin={"kind": "user", "inTurn": True}),
        logs.say("hook", origin={"kind": "hook_result"}),
    ]
    assert texts([*records, {"type": "context.undo", "count": count}]) == texts(records)[:left]


@pytest.fixture
def branched(logs):
    noise = {"type": "usage.record", "time": 5}
    return [
        *(logs.header, noise, logs.say("one"), noise, logs.say("two", id="p")),
        logs.say("free", origin={"kind": "injection"}),
        logs.say("owned", origin={"kind": "injection", "ownerPromptId": "p"}),
        noise,
        *logs.undo(at=9, base=4),
        *(noise, logs.say("three"), logs.say("four")),
        *logs.undo(at=15, base=13, branch="b2", parent="b1"),
        logs.say("five"),
    ]


def test_branches_keep_the_live_chain_and_free_reminders(branched):
    live = Context()
    for record in branched:
        live.apply(record)
    assert live.messages == Context(branched).messages
    assert texts(branched) == ["one", "free", "three", "five"]


@pytest.mark.parametrize("lost", [[0], [1], [3], [7], [11], [0, 1, 3], [1, 7, 11], [9], [10]])
def test_branches_survive_lost_lines_and_their_repair(logs, branched, lost):
    lines = [line[:9] + b"\n" if i in lost else line for i, line in enumerate(logs.lines(branched))]
    path = logs.write(b"".join(lines))
    assert read_messages(path) == Context(branched).messages
    repaired = rewrite_log(path, path.with_name("new.jsonl")).out
    assert texts(map(json.loads, repaired.read_bytes().splitlines())) == texts(branched)


def test_compaction_keeps_a_tail_or_the_prompts(logs):
    before = [logs.say("q1"), logs.say("a", "assistant"), logs.say("q2")]
    compact = {"type": "context.apply_compaction", "summary": "s", "compactedCount": 1}
    assert texts([*before, compact]) == ["s", "a", "q2"]
    newer = compact | {"contextSummary": "long", "keptUserMessageCount": 2}
    assert texts([*before, newer]) == ["q1", "q2", "long"]
    large = [logs.say("a" * 40_000), logs.say("b"), logs.say("汉" * 30_000)]
    assert texts([*large, newer]) == ["a" * 8_000, "汉" * 18_000, "long"]


def test_clear_swarm_exit_and_records_that_repeat_the_story(logs):
    swarm, leave = {"kind": "injection", "variant": "swarm_mode"}, {"type": "swarm_mode.exit"}
    echo = logs.say("echo") | {"type": "agent.message.appended"}
    start = [logs.say("gone"), {"type": "context.clear"}, logs.say("kept"), echo]
    assert texts([*start, logs.say("swarm", origin=swarm), leave, leave]) == ["kept"]


def test_a_malformed_record_is_noted_and_skipped(logs):
    context = Context(
        [{"type": "context.append_message", "message": 3}, logs.say("hi"), {"type": []}]
    )
    assert len(context.messages) == 1
    assert context.skipped == {1: "context.append_message: 'message' must be an object"}


def test_migrations_follow_the_header(logs):
    call = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
    approval = {"action": "run command", "result": {"decision": "approved", "scope": "session"}}
    records = [
        logs.say("", "assistant", toolCalls=[call]),
        {"type": "permission.record_approval_result", **approval},
        {"type": "goal.account_usage", "wallClockMs": 3, "time": 9},
    ]

    def read(**header):
        return list(read_records(logs.write([logs.header | header, *records])))[1:]

    message, approved, goal = read(protocol_version="1.0")
    assert message["message"]["toolCalls"] == [{"id": "c", "name": "f", "arguments": "{}"}]
    assert approved["sessionApprovalRule"] == "Bash"
    assert (goal["type"], goal["wallClockResumedAt"]) == ("goal.update", 9)
    assert read(protocol_version="1.10") == records
    with pytest.raises(LogVersionError, match=r"1\.10"):
        read(protocol_version="2.0", min_protocol_version="1.10")
