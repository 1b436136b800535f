"""Claude Code's and Codex's transcripts. tests/downstream holds these rules to the real clients."""

import json
import random
import re

import pytest

from qarig.core import UsageError
from qarig.model_fake import FakeModel
from qarig.wire_log import assert_transcript, read_messages, text_of
from qarig.wire_log.inspection.check import Inspection, is_plain, malformation
from qarig.wire_log.inspection.line_diff import difference
from qarig.wire_log.inspection.repair import rewrite_log

KEY = "sk-" + "a1B2c3D4" * 5


def node(uuid, parent, role, content, reply=None, **more):
    message = {"role": role, "content": content, **({"id": reply} if reply else {})}
    links = {"parentUuid": parent, "uuid": uuid, "sessionId": "s"}
    return {**links, "type": role, "message": message, **more}


def use(call):
    return [{"type": "tool_use", "id": call, "name": "Read", "input": {"file": call}}]


def result(call):
    return [{"type": "tool_result", "tool_use_id": call, "content": call.upper()}]


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def said(role, text):
    return item("message", role=role, content=[{"type": "input_text", "text": text}])


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, "thread_id": "t1", **fields}}


def numbered(*records, start=0):
    return [{"timestamp": "T", "ordinal": n, **r} for n, r in enumerate(records, start)]


CLAUDE = [
    {"type": "from-the-future", "sessionId": "s"},
    node("u1", None, "user", "Read both"),
    node("a1", "u1", "assistant", use("a"), "m1"),
    node("a2", "a1", "assistant", use("b"), "m1"),
    node("r1", "a1", "user", result("a")),
    node("r2", "a2", "user", result("b")),
    node("a3", "r2", "assistant", "Done.", "m2"),
]
CODEX = numbered(
    {"type": "session_meta", "payload": {"id": "t1"}},
    said("user", "Read both"),
    *(item("function_call", name="Read", arguments=f'{{"file":"{c}"}}', call_id=c) for c in "ab"),
    *(item("function_call_output", call_id=call, output=call.upper()) for call in "ab"),
    said("assistant", "Done."),
    event("task_complete"),
)
TEXTS = ["Read both", "", "A", "B", "Done."]
BOTH = pytest.mark.parametrize("records", [CLAUDE, CODEX], ids=["claude", "codex"])


def texts(path):
    return [text_of(message) for message in read_messages(path)]


def damage_in(path):
    return {problem.text.partition(":")[0] for problem in Inspection(path) if problem.damage}


def test_both_clients_give_the_same_messages(logs):
    claude, codex = logs.write(CLAUDE, "claude.jsonl"), logs.write(CODEX, "codex.jsonl")
    assert read_messages(claude) == read_messages(codex)
    assert texts(claude) == TEXTS
    assert list(Inspection(claude)) == list(Inspection(codex)) == []
    assert_transcript(claude, codex)


def test_a_branch_replaces_its_sibling_and_a_rewind_is_followed(logs):
    records = [*CLAUDE, node("u2", "a3", "user", "old"), node("u3", "a3", "user", "new")]
    assert texts(logs.write(records)) == [*TEXTS, "new"]
    mark = {"type": "last-prompt", "leafUuid": "u2", "sessionId": "s"}
    assert texts(logs.write([*records, mark])) == [*TEXTS, "old"]


def test_compaction_keeps_what_it_names(logs):
    kept = {"preservedSegment": {"headUuid": "a3", "tailUuid": "a3", "anchorUuid": "sum"}}
    boundary = node("b", None, "system", None, subtype="compact_boundary", compactMetadata=kept)
    after = [node("sum", "b", "user", "Summary"), node("u2", "sum", "user", "next")]
    assert texts(logs.write([*CLAUDE, boundary, *after])) == ["Summary", "Done.", "next"]
    history = [said("user", "Summary")["payload"]]
    compacted = {"type": "compacted", "payload": {"replacement_history": history}}
    undone = [said("user", "oops"), event("thread_rolled_back", num_turns=1), said("user", "next")]
    assert texts(logs.write([*CODEX, compacted, *undone])) == ["Summary", "next"]


def test_a_fork_begins_with_its_parent_or_says_that_it_cannot(logs, caplog):
    base = {"history_base": {"thread_id": "t1", "end_ordinal_exclusive": 2}}
    own = numbered({"type": "session_meta", "payload": base}, said("user", "fork"), start=2)
    assert texts(fork := logs.write(own, "rollout-2-t2.jsonl")) == ["fork"]
    assert "earlier turns are missing" in caplog.text
    logs.write(CODEX, "rollout-1-t1.jsonl")
    assert (texts(fork), damage_in(fork)) == (["Read both", "fork"], set())


@pytest.mark.parametrize(
    ("records", "line", "change", "kind"),
    [
        (CLAUDE, 0, lambda line: b"\xef\xbb\xbf" + line, "BOM"),
        (CLAUDE, 2, lambda line: b"", "lost call"),
        (CLAUDE, 4, lambda line: b"", "lost result"),
        (CLAUDE, 6, lambda line: line.replace(b'"r2"', b'"gone"'), "missing parent"),
        (CLAUDE, 6, lambda line: b'{"parentUuid":' + line, "torn"),
        (CODEX, 0, lambda line: b"", "missing header"),
        (CODEX, 2, lambda line: line.replace(b"Read", b"Re\\u0000ad"), "bad name"),
        (CODEX, 2, lambda line: b"", "lost call"),
        (CODEX, 4, lambda line: b"", "lost result"),
        (CODEX, 7, lambda line: line.replace(b'"ordinal": 7,', b""), "missing ordinal"),
    ],
)
def test_damage_is_named_and_mended_and_other_lines_stay(logs, records, line, change, kind):
    lines = logs.lines(records)
    path = logs.write(b"".join([*lines[:line], change(lines[line]), *lines[line + 1 :]]))
    assert kind in damage_in(path)
    out = rewrite_log(path, path.with_name("out.jsonl")).out
    assert damage_in(out) == set()
    assert len(texts(out)) == len(TEXTS)
    assert set(lines) - set(out.read_bytes().splitlines(keepends=True)) <= {lines[line]}


def spoiled(value, rng):
    if rng.random() < 0.03:
        return rng.choice([None, 7, "x", [], [1], {}, True, {"type": []}])
    if isinstance(value, dict):
        return {key: spoiled(each, rng) for key, each in value.items() if rng.random() > 0.02}
    return [spoiled(each, rng) for each in value] if isinstance(value, list) else value


@BOTH
def test_any_shape_is_read_and_one_repair_is_enough(logs, records):
    for seed in range(150):
        rng = random.Random(seed)
        odd = [spoiled(record, rng) for record in records if rng.random() > 0.1]
        path = logs.write([records[0], records[1], *odd[2:]])
        read_messages(path)
        assert damage_in(rewrite_log(path, path.with_name(f"{seed}.jsonl")).out) == set(), seed


def test_the_quick_test_of_a_record_passes_nothing_malformed(logs):
    rng = random.Random(1)
    records = [spoiled(record, rng) for _ in range(500) for record in logs.chat()]
    plain = [record for record in records if isinstance(record, dict) and is_plain(record)]
    assert plain
    assert not any(map(malformation, plain))


def test_an_unknown_format_is_refused_but_its_lines_are_checked(logs, qa):
    path = logs.write([{"type": "message", "role": "user", "content": "hi"}])
    with pytest.raises(UsageError, match="no transcript of"):
        read_messages(path)
    assert qa("context", path).returncode == 2
    for command in ("check", "repair"):
        done = qa(command, path)
        assert (done.returncode, "only its lines" in done.stdout) == (0, True)


def test_a_script_gives_the_replies_again_without_the_secrets(logs, qa, tmp_path):
    import httpx

    path = logs.write([node("u1", None, "user", f"Use {KEY} (now)"), *CLAUDE[2:]])
    assert qa("script", path, "-o", "rules.json").returncode == 0
    assert KEY not in (tmp_path / "rules.json").read_text()
    with FakeModel() as fake:
        fake.load(tmp_path / "rules.json")

        def ask(*messages):
            body = {"model": "any", "messages": messages}
            headers = {"authorization": f"Bearer {fake.key}"}
            return httpx.post(f"{fake.url}/v1/chat/completions", json=body, headers=headers)

        prompt = {"role": "user", "content": "Use another-key (now)"}
        reply = ask(prompt).json()["choices"][0]["message"]
        calls = reply["tool_calls"]
        assert [json.loads(c["function"]["arguments"])["file"] for c in calls] == ["a", "b"]
        results = [{"role": "tool", "tool_call_id": c["id"], "content": "?"} for c in calls]
        assert ask(prompt, reply, *results).json()["choices"][0]["message"]["content"] == "Done."
        assert ask({"role": "user", "content": "Something else"}).status_code == 400
        with pytest.raises(AssertionError, match="nothing was recorded"):
            fake.verify()
        fake.reset()


@pytest.mark.parametrize("words", [3, 40, 4000])
def test_a_diff_turns_the_old_lines_into_the_new(words):
    rng = random.Random(words)
    for _ in range(30):
        old = [str(rng.randrange(words)) for _ in range(rng.randrange(300))]
        new = list(old)
        for _ in range(rng.randrange(6)):
            at = rng.randrange(len(new) + 1)
            new[at : at + rng.randrange(90)] = map(str, rng.choices(range(words), k=at % 80))
        patched, done = [], 0
        for line in difference(old, new, ("old", "new"))[2:]:
            if header := re.match(r"@@ -(\d+)(,0)?", line):
                start = int(header[1]) - (not header[2])
                patched, done = patched + old[done:start], start
                continue
            if line[0] != "+":
                assert old[done] == line[1:]
                done += 1
            patched += [line[1:]] * (line[0] != "-")
        assert patched + old[done:] == new
