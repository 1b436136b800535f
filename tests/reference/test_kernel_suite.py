"""`qa kernel` on the reference kernel and its defects."""

import json
import os
import sys
from contextlib import ExitStack

import pytest

from qarig.core import Child, RunOptions, run_selftest_case, run_suite
from qarig.core.running.selection import matches
from qarig.kernel_testing import SUITE, KernelSettings
from qarig.reference.kernel.defects.cases import CASES

BY_NAME = {case.name: case for case in CASES}
OTHER_PROTOCOLS = ("approvals.resent", "streams.order")


async def passes(settings, **options):
    report = await run_suite(SUITE, settings, RunOptions(**options), keep=False)
    assert report.run.error is None
    assert [
        (r.id, r.summary)
        for r in report.results
        if r.outcome != "pass" and r.id not in OTHER_PROTOCOLS
    ] == []
    return report


def test_every_check_has_a_defect():
    caught = [glob for case in CASES for glob in case.catches]
    assert [c.id for c in SUITE.catalog() if not any(matches(c.id, g) for g in caught)] == []


@pytest.mark.parametrize("name", ["tool-run-again", "errors-swallowed"])
async def test_a_defect_is_caught_with_a_timeline(name):
    result = await run_selftest_case(SUITE, BY_NAME[name])
    assert result.problem is None
    assert all(found.evidence["timeline"] for found in result.report.results)


@pytest.mark.parametrize(
    "name", ["one-agent-for-all", "approval-checked-then-run", "finished-after-error"]
)
async def test_a_defect_in_prompts_approvals_or_event_order_is_caught(name):
    result = await run_selftest_case(SUITE, BY_NAME[name])
    assert result.problem is None
    assert "tenants = false" not in result.report.model_dump_json()


async def test_the_chaos_record_has_approvals_and_only_its_own_faults(tmp_path):
    settings = KernelSettings(replicas=1, chaos_messages=4, chaos_faults=1, timeout=20)
    options = RunOptions(only=("approvals.kill", "chaos"), out=tmp_path)
    report = await run_suite(SUITE, settings, options)
    assert [result.outcome for result in report.results] == ["pass", "pass"]
    assert report.results[1].evidence["approvals"] == 2
    faults = json.loads((tmp_path / "chaos.json").read_text())["faults"]
    assert [fault["text"] for fault in faults] == ["SIGKILL", "started again"]


@pytest.mark.long
async def test_on_redis():
    await passes(KernelSettings(stores=("postgres", "redis")), time_limit=900)


@pytest.mark.long
async def test_chaos_of_1000_messages_and_50_faults():
    settings = KernelSettings(chaos_messages=1000, chaos_faults=50)
    (result,) = (await passes(settings, only=("chaos",))).results
    assert result.evidence["posts"]["accepted"] == 1000
    assert sum(result.evidence["faults"].values()) == 50


@pytest.mark.long
async def test_20_runs_in_a_row_with_every_core_loaded():
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            stack.enter_context(Child([sys.executable, "-c", "while True: pass"]))
        for seed in range(20):
            await passes(KernelSettings(), seed=seed)
