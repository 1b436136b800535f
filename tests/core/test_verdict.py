"""One function decides the verdict, whichever way a suite is run and its result is read."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from toy_suite import Toy, hang

from qarig.core import Blocked, Finding, Inconclusive, Skip, UsageError, read_report
from qarig.core.reports.merge import merge
from qarig.core.running import execution


def pointing_at(check_id, violation=None):
    return Inconclusive.blocked_by(check_id, violation and Finding(violation))


class Replying(Toy):
    """Only the check `toy.z` sees a reply."""

    main_job = "give a reply"

    def __init__(self, **behaviours):
        async def reply():
            self.run.saw_main_job()

        super().__init__(**behaviours, z=reply)


def cases():
    """Each is a suite, the checks to select, the outcomes, and the status."""
    return {
        "weak": (Toy(a=Inconclusive("no call"), b=None), "", "inconclusive pass", 0),
        "blocked": (Toy(a=Blocked("busy"), b=None), "", "inconclusive pass", 3),
        "skips": (Toy(a=Skip("no"), b=None), "a", "skip", 3),
        "cause": (
            Toy("should", a=pointing_at("toy.b"), b=Finding("odd")),
            "",
            "inconclusive warn",
            0,
        ),
        "chain": (
            Toy("should", a=pointing_at("toy.b"), b=pointing_at("toy.c"), c=Finding("odd")),
            "",
            "inconclusive inconclusive warn",
            0,
        ),
        "circle": (
            Toy(a=pointing_at("toy.b"), b=pointing_at("toy.a"), c=None),
            "",
            "inconclusive inconclusive pass",
            3,
        ),
        "passed": (Toy(a=pointing_at("toy.b"), b=None), "", "inconclusive pass", 3),
        "violation": (
            Toy(a=pointing_at("toy.c", "bad"), b=pointing_at("toy.c", "bad"), c=None),
            "",
            "fail inconclusive pass",
            1,
        ),
        "unselected": (Toy(a=pointing_at("toy.b", "bad"), b=Finding("bad")), "a", "fail", 1),
        "unknown": (Toy(a=pointing_at("toy.nothing"), b=None), "", "error pass", 3),
        "proven": (Replying(a=None, b=None, c=Skip("no")), "", "pass pass skip pass", 0),
        "unproven": (Replying(a=None), "a", "pass", 3),
    }


@pytest.mark.parametrize("name", cases())
async def test_the_command_junit_and_merge_agree(run, name):
    suite, only, outcomes, status = cases()[name]
    report = await run(suite, only=[f"toy.{only}"] if only else [])
    assert ([r.outcome for r in report.results], report.exit_status) == (outcomes.split(), status)
    junit = ElementTree.parse(report.folder / "junit.xml").getroot()
    assert (int(junit.get("failures")) > 0, int(junit.get("errors")) > 0) == (
        status == 1,
        status == 3,
    )
    assert set(junit.attrib) <= {"name", "time", "tests", "failures", "errors"}
    assert merge([read_report(report.folder)], None).exit_status == status


def run_pytest(folder, *flags):
    """The names of the files in which something failed."""
    command = [sys.executable, "-m", "pytest", "-q", "-pno:asyncio", "--junitxml=j.xml", *flags]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=200)
    found = list(ElementTree.parse(folder / "j.xml").iter("testcase"))
    assert found
    return {
        case.get("classname").removeprefix("test_")
        for case in found
        if case.find("failure") is not None or case.find("error") is not None
    }


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytest_agrees_also_under_k_and_xdist(tmp_path, workers):
    for name in cases():
        (tmp_path / f"test_{name}.py").write_text(
            "from qarig.core import as_pytest\nfrom test_verdict import cases\n"
            f"test_it = as_pytest(cases()[{name!r}][0])"
        )
    selection = " or ".join(
        f"(test_{name}.py and toy.{only})" for name, (_, only, _, _) in cases().items()
    )
    failed = run_pytest(tmp_path, "-k", selection, "-n", workers)
    assert failed == {name for name, (*_, status) in cases().items() if status}


def test_pytest_keeps_the_time_limit_and_repeats(tmp_path):
    head = "from qarig.core import *\nfrom toy_suite import *\n"
    (tmp_path / "test_limit.py").write_text(
        f"{head}async def slow(): await asyncio.sleep(0.3)\n"
        "test_it = as_pytest(Toy(a=slow), options=RunOptions(time_limit=0.05))"
    )
    (tmp_path / "test_repeat.py").write_text(
        f"{head}turns = [0, 1, 0]\nasync def shaky():\n    if turns.pop(): raise Finding('now')\n"
        "test_it = as_pytest(Toy(a=shaky), options=RunOptions(repeat=3))"
    )
    assert run_pytest(tmp_path) == {"limit", "repeat"}


async def test_a_run_has_no_limit_but_a_hung_target_ends_it(run, monkeypatch):
    monkeypatch.setattr(execution, "_STALL_LIMIT", 0.1)
    report = await run(suite := Toy(a=hang, b=None, c=hang, d=hang, e=None))
    assert [r.outcome for r in report.results] == ["error", "pass", "error", *["inconclusive"] * 2]
    assert (suite.run.deadline, "hangs" in report.run.error) == (float("inf"), True)


async def test_a_cut_run_keeps_its_findings(run):
    report = await run(Toy(a=Finding("bad"), b=hang), time_limit=0.3)
    assert (report.results[0].summary, report.exit_status) == ("bad", 1)


@pytest.mark.parametrize(("jobs", "outcome"), [(None, "error"), (2, "pass")])
async def test_jobs(run, jobs, outcome):
    both = asyncio.Barrier(2)

    async def meet():
        await both.wait()

    assert (await run(Toy(a=meet, b=meet), jobs=jobs)).results[0].outcome == outcome


async def test_an_error_in_one_repetition_is_not_hidden_by_a_known_finding(run, tmp_path):
    turns = [Finding("old"), KeyError()]

    async def varies():
        raise turns.pop()

    (file := tmp_path / "known.json").write_text(json.dumps({"known": [{"id": "toy.a"}]}))
    assert (await run(Toy(a=varies), repeat=2, baseline=file)).exit_status == 3


async def test_a_folder_in_use_is_refused_and_holds_no_old_report(run, tmp_path):
    await run(Toy(a=None))

    async def second_run():
        assert not (tmp_path / "out/report.json").exists()
        with pytest.raises(UsageError, match="another run"):
            await run(Toy(a=None))

    assert (await run(Toy(a=second_run))).counts == {"pass": 1}


async def test_merge_refuses_shards_of_different_runs(run):
    async def shard(number, target="http://127.0.0.1:8001", **options):
        suite = Toy(a=None, ab=None, ac=None, b=None)
        suite.target = target
        return await run(suite, shard=f"{number}/2", **options)

    first = await shard(1)
    assert merge([first, await shard(2, "http://127.0.0.1:9002")], None).exit_status == 0
    for difference, other in {
        "selection": await shard(2, only="toy.a*"),
        "target": await shard(2, "http://localhost:8001"),
        "seed": await shard(2, seed=3),
    }.items():
        with pytest.raises(UsageError, match=f"differ in {difference}"):
            merge([first, other], None)


async def test_merge_never_turns_status_3_into_0(run):
    suite = Toy("should", a=pointing_at("toy.b"), b=Finding("odd"), c=None)
    shards = [await run(suite, shard=f"{number}/2") for number in (1, 2)]
    assert [report.exit_status for report in (*shards, merge(shards, None))] == [3, 0, 3]
