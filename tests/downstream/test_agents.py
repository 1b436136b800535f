"""`qa agent` on real frameworks. `AGENT_PYTHON` is an environment that has them, and no qarig."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qarig.core import read_report

HERE = Path(__file__).with_name("agents")
MANUAL = HERE.parents[2] / "docs/agent-testing.md"
NODE = "node agent.mjs {prompt}"
CLAUDE = "./run.sh %s {conversation} -p {prompt}"
TARGETS = {
    ("openai_agents", "Chat"): ["agent.py:chat"],
    ("openai_agents", "Responses"): ["agent.py:responses"],
    ("pydantic_ai", "Chat"): ["agent.py:chat"],
    ("pydantic_ai", "Responses"): ["agent.py:responses"],
    ("pydantic_ai", "Gemini"): ["agent.py:gemini"],
    ("langchain", "Chat"): ["agent.py:chat"],
    ("langchain", "Chat unstreamed"): ["agent.py:chat", "--unstreamed"],
    ("langchain", "Messages"): ["agent.py:anthropic"],
    ("adk", "Chat"): ["agent.py:chat"],
    ("vercel", "Chat"): ["--command", NODE, "--continue-command", NODE],
    ("claude_code", "Messages"): [
        *("--command", CLAUDE % "--session-id"),
        *("--continue-command", CLAUDE % "--resume"),
    ],
}
CURED = {
    "langchain": "calls.ended-early,calls.token-limit,replies.ended-early,effects.sibling",
    "pydantic_ai": "calls.ended-early,calls.token-limit,replies.ended-early",
    "adk": "calls.token-limit,calls.wrong-type",
}


def qa_agent(folder, out, *arguments):
    command = [sys.executable, "-m", "qarig.cli", "agent", *arguments, "--out", out]
    command += ["--python", os.environ["AGENT_PYTHON"]]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return read_report(out)


@pytest.mark.parametrize(("name", "label"), TARGETS)
def test_the_findings_are_those_of_the_baseline(tmp_path, name, label):
    folder = shutil.copytree(HERE / name, tmp_path / name)
    (folder / "node_modules").symlink_to(os.environ["AGENT_NODE_MODULES"])
    out = Path(os.environ.get("AGENT_REPORTS", tmp_path), f"{name}-{label}")
    flags = ["--label", label, "--baseline", "baseline.json", "--strict"]
    report = qa_agent(folder, out, *TARGETS[name, label], *flags)
    assert [result.id for result in report.results if result.baseline == "fixed"] == []


@pytest.mark.parametrize("name", CURED)
def test_the_manuals_cure_works(tmp_path, name):
    block = re.search(rf'(?s)title="cured_{name}.py"\n(.*?)```', MANUAL.read_text())
    (tmp_path / "cured.py").write_text(block[1])
    report = qa_agent(tmp_path, tmp_path / "out", "cured.py:agent", "--only", CURED[name])
    assert set(report.counts) == {"pass"}
