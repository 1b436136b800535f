import itertools
import json

import pytest

from qarig.core import RunOptions, UsageError, run_suite
from qarig.student_loop import SUITE, LoopSettings
from qarig.student_loop.harness.matrix.coverage import NAMES, Coverage
from qarig.student_loop.harness.matrix.local_data import aged
from qarig.student_loop.harness.matrix.plan import AXES, RISKY, describe, pairwise, parse_scenario
from qarig.student_loop.harness.matrix.probes import run_probes


def test_the_plan_holds_every_pair_and_the_risky_ones():
    plan = pairwise(AXES, salt="7")
    for one, other in itertools.combinations(AXES, 2):
        assert len({(s[one], s[other]) for s in plan}) == len(AXES[one]) * len(AXES[other])
    assert all(any(pair.items() <= s.items() for s in plan) for pair in RISKY)
    assert [parse_scenario(describe(s)) for s in plan] == plan
    with pytest.raises(UsageError, match="did you mean 'empty'"):
        parse_scenario("model=emty")


def covered(cycles, *, but=None):
    coverage = Coverage(cycles, ["made_up"])
    for cycle, (axis, values) in itertools.product(range(cycles), AXES.items()):
        for key in {f"{axis}={value}" for value in values} - {but if cycle else None}:
            coverage.mark(key, "observed", "seen", cycle=cycle)
    return coverage


def test_closure_takes_two_cycles_with_every_value():
    assert covered(2).why_open() is None
    assert "2 full cycles" in covered(1).why_open()
    gap = covered(2, but="model=empty")
    assert "model=empty is missing" in gap.why_open()
    named = gap.table()["scenarios"]
    assert named["empty_malformed_model_response"]["status"] == "missing"
    assert named["made_up"]["status"] == "missing"
    gap.mark("model=empty", "excluded", "no way there")
    assert gap.why_open() is None


def test_stale_data_keeps_its_shape():
    old = json.loads(aged('{"version": 3, "id": "s_1f2e3d4c5b", "at": 1798187968660}'))
    assert old == {"version": 0, "id": "s_0badcafe5b", "at": 1000000000000}


def test_the_planted_probes_are_caught(browser_environment):
    portal, environment = browser_environment
    portal.call(run_probes, environment, coverage := Coverage(2))
    assert coverage.broken_probes == []
    assert coverage.status("probe=empty").status == "observed"


async def test_one_scenario_shows_its_faults_and_never_closes():
    scenario = "progress=project,navigation=stream-cut,network=rate-limit,data=stale,model=empty"
    report = await run_suite(SUITE, LoopSettings(scenario=scenario), keep=False)
    closes = report.results[-1]
    assert (report.exit_status, closes.outcome) == (0, "skip"), report.failures
    for axis, value in parse_scenario(scenario).items():
        assert closes.evidence["coverage"][axis][value]["status"] == "observed"
    assert closes.evidence["coverage"]["model"]["delayed"]["status"] == "missing"


@pytest.mark.long
async def test_the_matrix_closes_on_the_reference_tutor():
    report = await run_suite(SUITE, LoopSettings(matrix=True), RunOptions(seed=7), keep=False)
    closes = report.results[-1]
    assert closes.outcome == "pass", report.failures
    table = closes.evidence["coverage"]
    assert {mark["status"] for axis in table.values() for mark in axis.values()} == {"observed"}
    assert len(table["scenarios"]) == len(NAMES) == 34
