import json

import pytest
from toy_suite import Toy

from qarig.core import Finding, Inconclusive, Skip
from qarig.core.reports.baseline import Baseline
from qarig.core.reports.comparison import changes
from qarig.core.reports.identity import cause_of


def toy(target="a toy", **behaviours):
    suite = Toy(**behaviours)
    suite.target = target
    return suite


@pytest.fixture
def save(tmp_path):
    def write(*reports):
        file = tmp_path / "known.json"
        earlier = Baseline.load(file) if file.exists() else Baseline()
        file.write_text(earlier.updated(reports).model_dump_json(by_alias=True, exclude_none=True))
        return file

    return write


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("`object` is missing", "`choices` is missing", False),
        ("status 500", "status 404", False),
        ("http://127.0.0.1:41873/v1 is down", "http://127.0.0.1:9000/v1 is down", True),
        ("run 0193b2c4-7d1e-7abc-9def-0123456789ab hangs", "run call_Zx81 hangs", True),
        ("3 of 7 replies took 450 ms", "1 of 12 replies took 2.5 s", True),
        ("id deadbeef\nfirst detail", "id 12ab34cd\nanother", True),
    ],
)
def test_a_cause_is_stable_over_ids_ports_and_counts(first, second, same):
    assert (cause_of(first) == cause_of(second)) == same


@pytest.mark.parametrize(
    ("later", "mark", "status"),
    [
        (Finding("`object` is missing in 9 events"), "known", 0),
        (Finding("other words").because("`object` is missing in # events"), "known", 0),
        (Finding("`choices` is missing"), "changed", 1),
        (
            Finding.first_of([Finding("`object` is missing in 2 events"), Finding("so is `id`")]),
            "changed",
            1,
        ),
        (None, "fixed", 0),
    ],
)
async def test_a_baseline_knows_the_cause(run, save, later, mark, status):
    before = await run(toy(a=Finding("`object` is missing in 3 events"), b=None))
    after = await run(toy(a=later, b=None), baseline=save(before))
    assert (after.results[0].baseline, after.exit_status) == (mark, status)
    assert any(change.kind == "new" for change in changes(before, after)) == bool(status)


async def test_a_violation_is_known_whichever_check_reports_it(run, save):
    suite = toy(a=Inconclusive.blocked_by("toy.b", Finding("bad")), b=Finding("bad"), c=None)
    report = await run(suite, only="toy.a", baseline=save(await run(suite)))
    assert (report.results[0].outcome, report.exit_status) == ("fail", 0)


async def test_one_target_does_not_excuse_another(run, save):
    bad, one, two = Finding("bad"), "http://127.0.0.1:8001", "http://127.0.0.1:8002"

    async def status(target, **options):
        return (await run(toy(target, a=bad), baseline=file, **options)).exit_status

    file = save(await run(toy(one, a=bad)))
    assert [await status(t) for t in (one, "http://127.0.0.1:9", f"{one}/b")] == [0, 1, 1]
    assert await status("http://127.0.0.1:45678") == 0
    save(await run(toy(one, a=bad)), await run(toy(two, a=None)))
    assert [await status(one), await status(two)] == [0, 1]
    save(await run(toy("anywhere", a=bad), label="staging"))
    assert [await status("elsewhere", label=name) for name in ("staging", "live")] == [0, 1]
    assert await status(one, label="a cell") == 0


@pytest.mark.parametrize("later", [Skip("not served"), Inconclusive("no call")])
async def test_a_check_that_used_to_pass_must_still_judge(run, save, later):
    file = save(await run(toy(a=None, b=None)))
    report = await run(toy(a=later, b=None), baseline=file)
    assert (report.results[0].baseline, report.exit_status) == ("lost", 3)
    assert (await run(toy(a=later, b=None), baseline=file, only="toy.b")).exit_status == 0
    assert (await run(toy(a=later, b=None), baseline=save(report))).exit_status == 0


async def test_version_1_keeps_its_meaning_and_moves_on_with_its_notes(run, save, tmp_path):
    known = [{"id": "toy.a", "note": "mine"}, {"id": "toy.b"}, {"id": "toy.other"}]
    file = tmp_path / "known.json"
    file.write_text(json.dumps({"schema": "qarig.baseline/1", "known": known}))
    report = await run(toy("any target", a=Finding("any cause"), b=None), baseline=file)
    assert report.exit_status == 0
    moved = json.loads(save(report).read_text())
    assert moved["schema"] == "qarig.baseline/2"
    assert [(k["id"], k["note"], k.get("causes")) for k in moved["known"]] == [
        ("toy.other", "", None),
        ("toy.a", "mine", ["any cause"]),
    ]
