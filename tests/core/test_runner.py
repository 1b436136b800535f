import asyncio
import json
from xml.etree import ElementTree

import pytest
from toy_suite import Toy, hang

from qarig.core import (
    CannotRunError,
    Finding,
    Inconclusive,
    Observed,
    Section,
    SelfTestCase,
    Skip,
    UsageError,
    evidence,
    read_report,
    register_secret,
    run_selftest_case,
)
from qarig.core.running.selftest import unproven


@pytest.mark.parametrize(
    ("suite", "outcome", "status"),
    [
        (Toy(a=None), "pass", 0),
        (Toy(a=Observed("seen")), "pass", 0),
        (Toy(a=Finding("bad")), "fail", 1),
        (Toy(a=ExceptionGroup("", [KeyError(), Finding("bad")])), "fail", 1),
        (Toy("should", a=Finding("odd")), "warn", 0),
        (Toy(a=Skip("absent")), "skip", 3),
        (Toy(a=Inconclusive("never arose")), "inconclusive", 3),
        (Toy(a=KeyError("ours"), b=None), "error", 3),
        (Toy(a=False, b=None), "error", 3),
        (Toy(a=hang, b=None), "error", 3),
        (Toy(opening=CannotRunError("no database"), a=None), "inconclusive", 3),
    ],
)
async def test_outcomes_and_exit_statuses(run, suite, outcome, status):
    report = await run(suite)
    assert (report.results[0].outcome, report.exit_status) == (outcome, status)
    junit = ElementTree.parse(report.folder / "junit.xml").getroot()
    assert bool(int(junit.get("failures")) + int(junit.get("errors"))) == bool(status)
    assert read_report(report.folder).results == report.results


async def test_strict_makes_a_warning_fail(run):
    assert (await run(Toy("should", a=Finding("odd")), strict=True)).exit_status == 1


async def test_no_file_holds_a_secret_even_one_registered_late(run):
    async def register():
        register_secret("late-secret")

    report = await run(
        Toy(a=Finding("late-secret \x00\ud800 <blink>", log=["late-secret"]), b=register)
    )
    for file in report.folder.iterdir():
        assert "late-secret" not in file.read_text()
    ElementTree.parse(report.folder / "junit.xml")
    page = (report.folder / "report.html").read_text()
    assert "<blink>" not in page
    assert "&lt;blink&gt;" in page


async def test_a_cancelled_run_cleans_up_and_still_reports(run, tmp_path):
    reached = asyncio.Event()

    async def stuck():
        reached.set()
        await hang()

    task = asyncio.create_task(run(suite := Toy(a=None, b=stuck, c=None)))
    await asyncio.wait_for(reached.wait(), 10)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    report = read_report(tmp_path / "out")
    assert suite.closed
    assert (report.counts, report.exit_status) == ({"pass": 1, "inconclusive": 2}, 3)


async def test_the_run_has_a_limit_of_its_own(run):
    report = await run(suite := Toy(a=None, b=hang), time_limit=0.2)
    assert "--time-limit" in report.run.error
    assert suite.closed


async def test_only_and_shards(run):
    suite = Toy(a=None, ab=None, c=None)

    async def ids(**options):
        return [result.id for result in (await run(suite, **options)).results]

    assert await ids(only=["TOY.a*"]) == ["toy.a", "toy.ab"]
    assert sorted(await ids(shard="1/2") + await ids(shard="2/2")) == await ids(only="toy")
    with pytest.raises(UsageError, match=r"did you mean 'toy\.ab'"):
        await ids(only="toy.abb")


async def test_a_baseline_excuses_only_what_it_names(run, tmp_path):
    known = [{"id": "toy.a"}, {"id": "toy.b"}, {"id": "toy.c", "unstable": True}, {"id": "toy.d"}]
    (baseline := tmp_path / "known.json").write_text(json.dumps({"known": known}))
    report = await run(Toy(a=Finding("old"), b=None, c=Finding("at times")), baseline=baseline)
    assert [result.baseline for result in report.results] == ["known", "fixed", "unstable"]
    assert report.exit_status == 0
    assert (await run(Toy(a=None, d=KeyError()), baseline=baseline)).exit_status == 3
    assert (await run(Toy(e=Finding("new")), baseline=baseline)).exit_status == 1


async def test_repeating_marks_what_varies(run):
    turns = iter([False, True, False])

    async def sometimes():
        if next(turns):
            raise Finding("now")

    steady, varying = (await run(Toy(a=None, b=sometimes), repeat=3)).results
    assert (steady.flaky, varying.flaky, varying.outcome) == (False, True, "fail")


async def test_the_self_test_itself_can_fail():
    suite = Toy(a=Finding("bad"), b=None)
    caught, missed, blamed = [
        await run_selftest_case(suite, SelfTestCase("t", Section(), catches))
        for catches in (["toy.a"], ["toy.b"], [])
    ]
    assert (caught.problem, missed.problem, blamed.problem) == (
        None,
        "toy.b: pass",
        "toy.a: fail bad",
    )
    assert unproven(suite, [caught, missed, blamed]) == ["toy.b"]


async def test_a_long_stream_is_cut_to_the_events_around_the_wrong_one(run):
    report = await run(Toy(a=Finding("bad", **evidence.stream(map(str, range(999)), 500))))
    events, marked = report.results[0].evidence["stream"].values()
    assert (events[0], events[marked], events[-1]) == (
        "[cut 492 events]",
        "500",
        "[cut 490 events]",
    )
