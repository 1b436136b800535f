"""What `qa kernel` finds in mainstream servers, with no driver named. A fix upstream shows here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DRIVERS = {
    "langgraph_dev": "langgraph",
    "aegra": "langgraph",
    "adk": "adk",
    "ag_ui": "ag-ui",
    "vercel": "vercel",
    "a2a_js_0_3": "a2a",
    "a2a_js_1": "a2a",
}


def qa_kernel(tmp_path, name, out, *flags, **env):
    # In a copy, since servers write beside their config, and Node looks upwards for its packages.
    for folder in DRIVERS:
        shutil.copytree(HERE / folder, tmp_path / folder)
    if modules := os.environ.get("NODE_MODULES"):
        (tmp_path / "node_modules").symlink_to(modules)
    command = [sys.executable, "-m", "qarig.cli", "kernel", "--label", name, "--out", out, *flags]
    done = subprocess.run(
        command, cwd=tmp_path / name, env=os.environ | env, capture_output=True, text=True
    )
    return done, json.loads((out / "report.json").read_text())


@pytest.mark.parametrize("name", DRIVERS)
def test_the_findings_are_those_of_the_baseline(tmp_path, name):
    out = HERE.parents[1] / ".qa" / "nox" / f"downstream-{name}"
    done, report = qa_kernel(tmp_path, name, out, "--baseline", "baseline.json", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"using the driver {DRIVERS[name]}:" in " ".join(report["run"]["notices"])
    assert [r["id"] for r in report["results"] if r.get("baseline") == "fixed"] == []


def test_aegra_also_ignores_the_strategy_reject(tmp_path):
    _, report = qa_kernel(
        tmp_path,
        "aegra",
        tmp_path / "out",
        *("--only", "basics.concurrent-posts", "--replicas", "1"),
        QA_KERNEL_OPTIONS='{"multitask_strategy": "reject"}',
        QA_KERNEL_PROMISES='{"concurrency": "reject"}',
    )
    assert "overlapped; the promise is reject" in report["results"][0]["summary"]
