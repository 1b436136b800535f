"""What `qa kernel` finds in the A2A SDK. A fix upstream shows here as a change."""

import shlex
import sys
from pathlib import Path

import pytest

from qarig.core import RunOptions, run_suite
from qarig.kernel_testing import SUITE, KernelSettings

APP = Path(__file__).with_name("a2a") / "a2a_app.py"
WITHOUT_FAULTS = ("basics", "text", "tools", "tenants", "replicas", "keys")
ONLY_THE_PLAIN_STORE = {
    "replicas.cancel",
    "replicas.terminal-final",
    "replicas.watch",
    "replicas.resume",
}


async def check(store, binding, *only):
    start = shlex.join([sys.executable, str(APP), store, binding])
    settings = KernelSettings(driver="a2a", start=start, tool="take_note", timeout=20)
    report = await run_suite(SUITE, settings, RunOptions(only=only, time_limit=900), keep=False)
    assert report.run.error is None
    return {result.id: result for result in report.results}


def having(outcomes, results):
    return {id for id, result in results.items() if result.outcome in outcomes}


async def test_the_plain_store_fails_across_replicas():
    results = await check("plain", "rest", *WITHOUT_FAULTS)
    assert having(("fail", "error", "inconclusive"), results) == ONLY_THE_PLAIN_STORE
    assert results["replicas.terminal-final"].summary == "a run that was aborted became finished"
    assert "heard 0 terminal events" in results["replicas.watch"].summary
    assert results["basics.concurrent-posts"].summary == ", ".join(["accepted"] * 4)


@pytest.mark.parametrize("binding", ["rest", "jsonrpc", "old-rest", "old-jsonrpc", "cardless"])
async def test_the_versioned_store_does_not(binding):
    results = await check("versioned", binding, *WITHOUT_FAULTS)
    assert {
        id: results[id].summary for id in having(("fail", "error", "inconclusive"), results)
    } == {}
    assert having(("skip",), results) == {"tenants.signed-out", "tenants.csrf", "replicas.channel"}


@pytest.mark.parametrize("store", ["plain", "versioned"])
async def test_with_either_a_killed_task_stays_working(store):
    result = (await check(store, "rest", "faults.kill-model"))["faults.kill-model"]
    assert result.evidence["recovery"] == {"kept": True, "ended": False, "usable": True}
    assert any("working" in line for line in result.evidence["history"])
