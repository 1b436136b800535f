import json
import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from qarig.core import Child, wait_for_sync
from qarig.plugin_platform.defects.planted import SamplePlugin

QA = [sys.executable, "-m", "qarig.cli", "plugins"]


@pytest.fixture
def run(tmp_path):
    return lambda *words: subprocess.run(
        list(map(str, words)), cwd=tmp_path, capture_output=True, text=True, timeout=200
    )


def test_a_new_plugin_passes_its_test_and_the_check(run):
    assert run(*QA, "new", "My Plugin").returncode == 0
    assert run(*QA, "check", "My Plugin", "--strict").returncode == 0
    assert "2 passed" in run(sys.executable, "-m", "pytest", "My Plugin").stdout
    assert run(*QA, "new", "My Plugin").returncode == 2


def test_call_prints_only_the_result_unchanged(run, package):
    value = {"password": "hunter2-hunter2", "path": "/home/ada/x", "text": "é\x1b\x9b"}
    done = run(*QA, "call", package(), "run", "--input", json.dumps(f"print(1); return {value}"))
    assert (json.loads(done.stdout), done.stderr.strip()) == (value, "1")
    failed = run(*QA, "call", package(), "run", "--input", '"os._exit(0)"')
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "plugin sample" in failed.stderr


def test_the_gate_gives_file_and_line(run, package, root, tmp_path):
    package()
    (tmp_path / "bot.py").write_text("\nKEY = 'sample'")
    done = run(*QA, "gate", "--platform", "bot.py", "--plugins", root)
    assert done.returncode == 1
    assert "bot.py:2: names-plugin" in done.stdout


def test_serve(package, root, tmp_path):
    package()
    with Child([*QA, "serve", root, "--state", "state"], cwd=tmp_path) as server:
        server.wait_ready_sync(lambda: "http://" in server.output, timeout=200)
        headers = {"authorization": f"Bearer {(tmp_path / 'state' / 'token').read_text()}"}
        url = server.output.split()[-1] + "/plugins"
        pid = httpx.get(url, headers=headers, trust_env=False, timeout=60).json()["items"][0]["pid"]
        os.kill(server.pid, signal.SIGTERM)
        assert server.wait() == 0
        wait_for_sync(lambda: not psutil.pid_exists(pid))


def test_printed_json_is_no_ci_command_and_a_closed_pipe_is_no_failure(root):
    plugin = SamplePlugin(run="return dict(ok='##[error]')").write(root)
    command = [sys.executable, "-m", "qarig.cli", "plugins", "call", plugin, "specimen.run"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert ("##[" in printed, json.loads(printed)) == (False, {"ok": "##[error]"})
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
