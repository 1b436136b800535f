import subprocess
import sys

from qarig.core import read_report

SECOND_SUITE = """
from qarig.core import SelfTestCase, hookimpl
from toy_plugin import Settings, Toy

class Second(Toy):
    name = "second"

SUITE = Second()

@hookimpl
def qa_suites(): return {"second": "second_plugin:SUITE"}

@hookimpl
def qa_selftest_cases(suite):
    red = Settings(colour="red")
    if suite == "toy":
        return [SelfTestCase("red", red, ("toy.colour",)), SelfTestCase("green", Settings())]
    if suite == "second":
        return [SelfTestCase("unseen", Settings(), ("toy.colour",)), SelfTestCase("red", red)]
"""
WITH_TWO_SUITES = """
from qarig.cli import main
from qarig.core import registry
two = {name: registry.suites()[name] for name in ("second", "toy")}
registry.suites = lambda: two
main()
"""


def test_suites_side_by_side_score_as_they_do_in_turn(qa, install, tmp_path):
    install("second_plugin", SECOND_SUITE)
    seen = []
    for jobs in ("1", "2"):
        command = [sys.executable, "-c", WITH_TWO_SUITES, "selftest", "--jobs", jobs, "--out", jobs]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 1, done.stderr
        assert done.stdout.endswith("caught 1/2 defects, blamed 1/2 healthy targets\n")
        results = read_report(tmp_path / jobs).results
        seen.append((sorted(done.stdout.splitlines()), [(r.id, r.outcome) for r in results]))
    assert seen[0] == seen[1]
    assert "  caught  toy: red  by toy.colour" in seen[1][0]
    assert ("toy: toy.patience", "fail") in seen[1][1]
