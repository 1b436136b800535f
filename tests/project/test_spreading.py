"""A suite gives the same results on remote xdist workers, in shards, and from a nox matrix."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from execnet.script import socketserver

from qarig.core import Child, free_port, read_report

TESTS = """
from qarig.core import as_pytest
from qarig.model_conformance import SUITE

test_endpoint = as_pytest(SUITE, url={url!r}, api="chat", cache_prefix_tokens=1500)
"""
NOXFILE = """
from qarig.cli.nox import qa_matrix

shards = {f"part{n}": ["--bus", "memory", "--shard", f"{n}/2"] for n in (1, 2)}
qa_matrix({"offload": shards}, tags=["qa"])
"""


def outcomes(folder, *flags):
    command = [sys.executable, "-m", "pytest", "-q", "-pno:asyncio", "--junitxml=junit.xml", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    return {
        case.get("name"): [child.tag for child in case if child.tag != "properties"]
        for case in cases
    }, done.stdout


def test_two_socket_workers_equal_a_single_run(tmp_path, fake_model):
    fake_model.configure(defects=["D23"], context_window=8000)
    (tmp_path / "test_it.py").write_text(TESTS.format(url=fake_model.url))
    single, _ = outcomes(tmp_path)
    with ExitStack() as stack:
        flags = ["--dist=load"]
        for port in (free_port(), free_port()):
            command = [sys.executable, "-u", socketserver.__file__, f"127.0.0.1:{port}"]
            worker = stack.enter_context(Child(command, cwd=tmp_path))
            worker.wait_ready_sync(lambda worker=worker: "Accept" in worker.output)
            flags.append(f"--tx=socket=127.0.0.1:{port}//chdir={tmp_path}")
        spread, output = outcomes(tmp_path, "-vv", *flags)
    assert spread == single
    assert [name for name, tags in single.items() if "failure" in tags] == [
        "test_endpoint[chat.stream.terminator]"
    ]
    assert all(f"[gw{number}]" in output for number in (0, 1))


def test_a_downstream_noxfile_gets_a_matrix(tmp_path):
    (tmp_path / "noxfile.py").write_text(NOXFILE)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["nox", "-t", "qa"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert read_report(tmp_path / ".qa/nox/qa").counts == {"pass": 5}
