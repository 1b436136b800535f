import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from qarig.core import GuardError, Sanitizer, UsageError
from qarig.student_loop.commands import app
from qarig.student_loop.ledger import Ledger


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    return Ledger(tmp_path / ".qa" / "repair-ledger.jsonl")


def fill(ledger, *names):
    for name in names:
        ledger.add(name, {"finding": "重复"}, Sanitizer())


def test_an_entry_is_sanitized_and_kept_at_the_projects_root(ledger):
    key = "sk-" + "a1" * 15
    words = ["add", "--issue-class", "Doubled Reply", "--finding", f"saw {key}", "--field", "pr=7"]
    assert "attempt 1 of 3" in CliRunner().invoke(app, [*words, "--decision", "STOP"]).output
    assert key not in ledger.path.read_text()
    (entry,) = json.loads(CliRunner().invoke(app, ["show", "--json"]).output)["entries"]
    assert entry["schema"] == "qarig.ledger/1"
    assert (entry["issue_class"], entry["decision"]) == ("doubled-reply", "stop")
    assert entry["fields"] == {"pr": "7"}


def test_the_third_attempt_is_the_last(ledger):
    fill(ledger, "slow", "SLOW", "other")
    ledger.require_room("slow", 3)
    fill(ledger, "slow")
    with pytest.raises(GuardError, match="3 repair attempts"):
        ledger.require_room("Slow", 3)
    ledger.require_room("other", 3)


def test_damage_is_reported_and_never_lowers_the_count(ledger):
    fill(ledger, "slow", "other", "slow", "slow")
    whole, chance = ledger.path.read_bytes(), random.Random(7)
    for _ in range(500):
        start = chance.randrange(len(whole))
        junk = chance.choice([b"", b"\xff", b"\x00", b'"', b"\n"])
        ledger.path.write_bytes(whole[:start] + junk + whole[start + chance.randint(1, 40) :])
        assert ledger.read().attempts("slow") >= 3, ledger.path.read_bytes()
    ledger.path.write_bytes(whole[:-20])
    assert "repair-ledger.jsonl:4: damaged" in CliRunner().invoke(app, ["show"]).output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_entry_after_a_torn_line_is_whole(ledger, encoding):
    fill(ledger, "slow", "slow")
    ledger.path.write_text(ledger.path.read_text()[:-9].replace("\n", "\r\n"), encoding)
    fill(ledger, "slow")
    assert [entry["attempt"] for entry in ledger.read().entries] == [1, 3]


def test_writers_side_by_side_get_their_own_numbers(ledger):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fill(ledger, "slow"), range(12)))
    assert [entry["attempt"] for entry in ledger.read().entries] == list(range(1, 13))


def test_a_class_that_redaction_would_rename_is_refused(ledger):
    with pytest.raises(UsageError, match="forbidden term"):
        ledger.add("hidden tests", {}, Sanitizer(forbidden_terms=["hidden tests"]))
