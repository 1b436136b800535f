"""What `qa kernel` says of a server that stops working, and what its findings carry."""

import runpy
from pathlib import Path

import pytest

from qarig.core import RunOptions, run_selftest_case, run_suite
from qarig.kernel_testing import SUITE, KernelSettings
from qarig.kernel_testing.drivers.reference import ReferenceDriver
from qarig.kernel_testing.replicas.group import Replica
from qarig.reference.kernel.defects.cases import CASES

BROKEN = runpy.run_path(str(Path(__file__).parents[1] / "project/broken_targets/kernel.py"))
BY_NAME = {case.name: case for case in CASES}


async def run(good, then, **options):
    values = BROKEN["settings"](good, then) | {"timeout": 2}
    del values["only"]
    return await run_suite(SUITE, KernelSettings(**values), RunOptions(**options), keep=False)


async def test_after_a_server_stops_working_no_check_waits_for_it():
    report = await run(1, "hangs", jobs=1)
    first, *later = report.results
    assert (report.exit_status, first.outcome) == (1, "fail")
    assert all(result.blocked and "stopped working" in result.summary for result in later)


async def test_a_rate_limit_is_neither_a_finding_nor_a_pass():
    report = await run(1, "refuses", only=("basics.reply",))
    (result,) = report.results
    assert (report.exit_status, result.blocked) == (3, True)
    assert "429" in result.summary


async def test_a_finding_has_its_request_the_fakes_refusal_and_a_stable_cause():
    case = BY_NAME["dangling-tool-call"]
    first, second = [
        (await run_selftest_case(SUITE, case, seed=n)).report.results[0] for n in (1, 2)
    ]
    assert "the fake model refused the server's request with 400" in first.summary
    assert first.causes == second.causes
    assert first.evidence["request"]["url"].endswith("/messages")
    assert "--data-raw" in first.curl
    assert "kernel_session=" not in first.curl


async def test_a_strangers_read_is_shown_with_the_strangers_request():
    (result,) = (await run_selftest_case(SUITE, BY_NAME["anyone-reads"])).report.results
    assert result.evidence["request"]["method"] == "GET"
    assert result.evidence["request"]["url"].endswith("/events")


@pytest.mark.parametrize(
    ("name", "outcome"), [("anyone-posts-once-idle", "fail"), ("healthy-conflict", "pass")]
)
async def test_a_strangers_409_is_a_refusal_only_if_it_lasts(name, outcome):
    (result,) = (await run_selftest_case(SUITE, BY_NAME[name])).report.results
    assert result.outcome == outcome, result.summary


async def test_a_conversation_that_is_busy_for_its_owner_too_has_refused_nobody(monkeypatch):
    post, used = ReferenceDriver.post, set()

    async def only_once(driver, at, user, conversation, text):
        if str(conversation) in used:
            return "busy"
        used.add(str(conversation))
        return await post(driver, at, user, conversation, text)

    monkeypatch.setattr(ReferenceDriver, "post", only_once)
    (result,) = (await run_selftest_case(SUITE, BY_NAME["anyone-posts"])).report.results
    assert (result.outcome, result.blocked) == ("inconclusive", True)
    assert "busy for its owner too" in result.summary


async def chaos(**values):
    """On a server that stores a message only some time after it has accepted it."""
    values |= {"replicas": 1, "chaos_messages": 8, "chaos_faults": 1, "driver": "reference"}
    settings = KernelSettings(start=BY_NAME["write-behind"].settings.start, **values)
    (result,) = (await run_suite(SUITE, settings, RunOptions(only=("chaos",)), keep=False)).results
    return result


async def test_a_message_whose_request_a_kill_broke_is_sent_again():
    result = await chaos(timeout=20, promises={"run_in_request": True})
    assert result.outcome == "pass", result.summary
    assert result.evidence["posts"]["accepted"] == 8
    assert result.evidence["posts"]["failed"] > 0


async def test_conversations_that_take_no_message_after_a_kill_fail_under_chaos(monkeypatch):
    post, kill, used, broken = ReferenceDriver.post, Replica.kill, set(), set()

    async def unless_broken(driver, at, user, conversation, text):
        used.add(str(conversation))
        if str(conversation) in broken:
            return "failed"
        return await post(driver, at, user, conversation, text)

    async def kill_and_break(replica):
        broken.update(used)
        await kill(replica)

    monkeypatch.setattr(ReferenceDriver, "post", unless_broken)
    monkeypatch.setattr(Replica, "kill", kill_and_break)
    result = await chaos(timeout=5, promises={"run_in_request": True, "recovery": 1})
    assert result.outcome == "fail"
    assert "stopped taking messages" in result.summary
