"""`qa loop` with no config, on chat apps built with Gradio, Streamlit and Chainlit."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

RUNS = int(os.environ.get("QA_RUNS_IN_A_ROW", "20"))
LAUNCHERS = {
    "gradio": "{python} {app}",
    "streamlit": "{python} -m streamlit run {app} --server.port {{port}}"
    " --server.address 127.0.0.1 --server.headless true",
    "chainlit": "{python} -m chainlit run {app} --headless --port {{port}}",
}
CAUGHT_BY = {"gradio": "reply.arrives", "streamlit": "reply.once", "chainlit": "page.no-leak"}


def loop(framework, folder, **env):
    app = Path(__file__).parent / framework / "chat.py"
    start = LAUNCHERS[framework].format(
        python=shlex.quote(sys.executable), app=shlex.quote(str(app))
    )
    command = [sys.executable, "-m", "qarig.cli", "loop", "--start", start, "--out", "out"]
    # A busy machine must not cost a question, or the verdict.
    env |= {"QA_TIME_LIMIT": "600", "QA_LOOP_QUESTION_BUDGET": "500"}
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    report = json.loads((folder / "out" / "report.json").read_text())
    return done.returncode, {result["id"]: result["outcome"] for result in report["results"]}


@pytest.mark.parametrize("framework", LAUNCHERS)
def test_the_broken_app_fails(framework, tmp_path):
    status, outcomes = loop(framework, tmp_path, BROKEN="1")
    assert status == 1
    assert outcomes[CAUGHT_BY[framework]] == "fail"


@pytest.mark.parametrize("framework", LAUNCHERS)
@pytest.mark.parametrize("run", range(1, RUNS + 1))
def test_the_healthy_app_passes(framework, run, tmp_path):
    status, outcomes = loop(framework, tmp_path)
    assert status == 0
    assert set(outcomes.values()) <= {"pass", "skip"}
    # Only an app that asked the fake model can pass reply.whole.
    assert outcomes["reply.whole"] == outcomes["markup.no-script"] == "pass"
