"""`qa loop` with no config, on chat apps that are built with other people's frameworks.

Each app's `baseline.json` has the findings that are true of it. `QA_RUNS_IN_A_ROW` sets how often
it must give just those.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RUNS = int(os.environ.get("QA_RUNS_IN_A_ROW", "10"))
LAUNCHERS = {
    "gradio": "{python} chat.py",
    "streamlit": "{python} -m streamlit run chat.py --server.port {{port}}"
    " --server.address 127.0.0.1 --server.headless true",
    "chainlit": "{python} -m chainlit run chat.py --headless --port {{port}}",
    "nicegui": "{python} chat.py",
    "adk_web": "HOME=$PWD {python} -m google.adk.cli web --host 127.0.0.1 --port {{port}} agents",
    "use_chat": "node server.mjs",
}
BROKEN = {
    "gradio": ("BROKEN", "reply.arrives"),
    "streamlit": ("BROKEN", "reply.once"),
    "chainlit": ("BROKEN", "page.no-leak"),
    "use_chat": ("NO_ABORT", "stop.hangs-up"),
}


def loop(framework, folder, *options, **env):
    shutil.copytree(Path(__file__).parent / framework, folder, dirs_exist_ok=True)
    if framework == "use_chat":
        (folder / "node_modules").symlink_to(os.environ["USE_CHAT_MODULES"])
    if framework == "adk_web":
        (folder / ".adk").mkdir()
        (folder / ".adk" / "config.json").write_text('{"telemetry": false}')
    start = LAUNCHERS[framework].format(python=shlex.quote(sys.executable))
    command = [sys.executable, "-m", "qarig.cli", "loop", "--start", start, "--out", "out"]
    command += ["--label", framework, "--baseline", "baseline.json", *options]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    report = json.loads((folder / "out" / "report.json").read_text())
    return done.returncode, {result["id"]: result["outcome"] for result in report["results"]}


@pytest.mark.parametrize("framework", BROKEN)
def test_the_broken_app_fails(framework, tmp_path):
    variable, check = BROKEN[framework]
    status, outcomes = loop(framework, tmp_path, "--only", check, **{variable: "1"})
    assert (status, outcomes[check]) == (1, "fail")


@pytest.mark.parametrize("framework", LAUNCHERS)
@pytest.mark.parametrize("run", range(1, RUNS + 1))
def test_the_app_gives_its_known_findings_and_no_other(framework, run, tmp_path):
    status, outcomes = loop(framework, tmp_path)
    known = json.loads((tmp_path / "baseline.json").read_text())["known"]
    found = {check for check, outcome in outcomes.items() if outcome not in ("pass", "skip")}
    unstable = {entry["id"] for entry in known if entry["unstable"]}
    assert (status, found | unstable) == (0, {entry["id"] for entry in known})
    # Only an app that asked the fake model can pass these.
    assert outcomes["reply.whole"] == outcomes["prompt.history"] == "pass"
