import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from qarig.core import Child, RunOptions, free_port, run_suite, wait_for_sync
from qarig.kernel_testing import SUITE, KernelSettings, start_replicas

KERNEL = f"{sys.executable} -m qarig.reference.kernel"


@pytest.fixture
def qa(project, tmp_path):
    def run(*arguments, files=None, **env):
        status, output, left = project(files or {}, "qarig.cli", "kernel", *arguments, **env)
        assert "Traceback" not in output
        assert left == []
        return status, output

    return run


def test_the_first_path_on_the_built_in_kernel(qa, tmp_path):
    status, output = qa("--only", "faults.kill-model,replicas.watch", "--out", "out")
    assert status == 0, output
    assert "built-in" in output
    results = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert [result["outcome"] for result in results] == ["pass", "pass"]
    assert results[1]["evidence"]["recovery"] == {"kept": True, "ended": True, "usable": True}


@pytest.mark.parametrize(
    ("arguments", "env", "status", "cause"),
    [
        (["--start", "echo bad config; exit 9"], {}, 3, "bad config"),
        (["--attach", "http://127.0.0.1:{closed}"], {}, 3, "nothing answers"),
        ([], {"QA_POSTGRES": "/none"}, 3, "Install it with"),
        ([], {"QA_KERNEL_POSTGRES_URL": "postgres://127.0.0.1:{closed}/db"}, 3, "cannot connect"),
        ([], {"QA_KERNEL_MIGRATE": "echo no revision; false"}, 3, "no revision"),
        (["--start", "true", "--driver", "a2b"], {}, 2, "did you mean 'a2a'"),
        (["--driver", "a2a"], {}, 2, "needs a server"),
        ([], {"QA_KERNEL_OPTIONS": '{"csrf_heder": "x"}'}, 2, "did you mean 'csrf_header'"),
    ],
)
def test_what_cannot_run_gives_one_cause(qa, arguments, env, status, cause):
    def filled(text):
        return text.replace("{closed}", str(free_port()))

    result = qa(*map(filled, arguments), **{name: filled(text) for name, text in env.items()})
    assert result[0] == status
    assert cause in result[1]


async def test_attached_replicas_are_checked_but_get_no_faults(qa_database):
    async with start_replicas(KERNEL, stores={"DATABASE_URL": qa_database.url}) as replicas:
        urls = tuple(replica.url for replica in replicas)
        settings = KernelSettings(attach=urls, database_url=qa_database.url, timeout=30)
        options = RunOptions(only=("replicas.watch", "basics.tool-once", "faults", "chaos"))
        report = await run_suite(SUITE, settings, options, keep=False)
    assert [result.outcome for result in report.results] == ["pass"] * 2 + ["skip"] * 9


async def test_a_server_that_calls_another_model_is_not_judged(qa_postgres, tmp_path):
    (tmp_path / "elsewhere.py").write_text(
        "from qarig.reference.kernel import *\n"
        "class Own:\n"
        "    async def stream(self, request): yield 'from a paid model'\n"
        "run_app(create_app(KernelConfig.from_environment(), provider=Own()))"
    )
    start = f"{sys.executable} elsewhere.py"
    settings = KernelSettings(start=start, cwd=tmp_path, replicas=1, postgres_url=qa_postgres)
    report = await run_suite(SUITE, settings, keep=False)
    assert report.exit_status == 3
    assert "the fake model saw no request" in report.run.error


def test_ctrl_c_while_a_replica_is_frozen_leaves_a_report_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "qarig.cli", "kernel", "--only", "faults.pause", "--out", "."]
    with Child(command, cwd=tmp_path) as run:

        def frozen():
            with contextlib.suppress(psutil.Error):
                processes = [psutil.Process(pid) for pid in run.pids()]
                if any(process.status() == psutil.STATUS_STOPPED for process in processes):
                    words = next(p.cmdline() for p in processes if "-D" in p.cmdline())
                    return words[words.index("-D") + 1]
            return None

        data = wait_for_sync(frozen, timeout=120, interval=0.1)
        os.kill(run.pid, signal.SIGINT)
        assert run.wait() == 3
        assert run.pids() == []
    assert "Traceback" not in run.output
    assert not Path(data).exists()
    assert "interrupted" in json.loads((tmp_path / "report.json").read_text())["run"]["error"]
