"""What `qa kernel` finds in AgentScope's agent service. A fix upstream shows here as a change."""

import shlex
import sys
from pathlib import Path

from qarig.core import RunOptions, run_suite
from qarig.kernel_testing import SUITE, KernelSettings

APP = Path(__file__).with_name("agentscope") / "agentscope_app.py"


async def test_agentscope(tmp_path):
    start = shlex.join([sys.executable, str(APP)])
    settings = KernelSettings(
        driver="agentscope", start=start, cwd=tmp_path, tool="take_note", timeout=20
    )
    report = await run_suite(SUITE, settings, RunOptions(out=tmp_path / "report", time_limit=900))
    results = {result.id: result for result in report.results}

    assert report.run.error is None
    assert {r.id: r.outcome for r in report.results if r.outcome not in ("pass", "skip")} == {
        "basics.truncated-stream": "warn",
        "tenants.post": "fail",
        "faults.kill-model": "fail",
        "faults.kill-accepted": "fail",
        "faults.kill-tool": "fail",
        "faults.cut": "fail",
        "chaos.mix": "inconclusive",
    }
    assert results["faults.pause"].outcome == "skip"  # its lease is 600 s
    assert report.counts["pass"] == 47
    # One post for each replica is taken: the held one, and one on the other replica.
    posts = sorted(results["basics.concurrent-posts"].summary.split(", "))
    assert posts == ["accepted", "busy", "busy", "busy"]
    assert "(accepted) wrote to the owner's stream" in results["tenants.post"].summary
    recovery = results["faults.kill-model"].evidence["recovery"]
    assert recovery == {"kept": True, "ended": False, "usable": False}
    assert "was accepted, but is not in the history" in results["faults.kill-accepted"].summary
