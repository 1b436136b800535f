import json

import jsonschema
import pytest

from qarig.core import Report, Result, read_report
from qarig.core.reports.comparison import changes
from qarig.core.reports.files import write_report
from qarig.core.reports.merge import merge
from qarig.core.reports.model import RunInfo


def report(target="t", shard=None, **outcomes):
    results = [
        Result(id=f"a.{n}", level="must", outcome=o, summary="x | <b>") for n, o in outcomes.items()
    ]
    return Report(
        run=RunInfo(id="1", suite="s", target=target, seed=1, shard=shard), results=results
    )


def test_merged_shards_equal_one_run_and_a_missing_one_is_an_error(qa):
    for name, flags in {"whole": (), "one": ("--shard", "1/2"), "two": ("--shard", "2/2")}.items():
        qa("toy", "--out", name, *flags)
    assert qa("report", "merge", "one", "two/report.json", "--out", "both").returncode == 0
    assert [(r.id, r.outcome) for r in read_report("both").results] == [
        (r.id, r.outcome) for r in read_report("whole").results
    ]
    done = qa("report", "merge", "one", "one")
    assert (done.returncode, "shard 2/2 of toy is missing" in done.text) == (3, True)


def test_an_unchecked_part_does_not_hide_behind_another():
    assert merge([report("a", one="pass"), report("b", one="skip")], None).exit_status == 3


def test_what_changed_between_two_runs():
    before = report(new="pass", fixed="fail", old="fail", gone="fail", shaky="pass")
    after = merge(
        [
            report(new="warn", fixed="pass", old="fail", gone="skip", shaky="pass"),
            report(shaky="fail"),
        ],
        None,
    )
    assert [(change.kind, change.latest.id) for change in changes(before, after)] == [
        ("new", "a.new"),
        ("new", "a.shaky"),
        ("fixed", "a.fixed"),
        ("unchecked", "a.gone"),
    ]


def test_markdown_targets_and_compare(qa, tmp_path):
    write_report(report("first", one="pass", two="pass"), tmp_path / "a")
    write_report(report("second", one="pass", two="fail"), tmp_path / "b")
    assert r"| fail | a.two | x \| \<b\> |" in qa("report", "markdown", "b").text
    assert qa("report", "targets", "a", "b").text.splitlines()[3:] == ["| a.two | pass | fail |"]
    assert [qa("report", "compare", *pair).returncode for pair in ("ab", "ba")] == [1, 0]


@pytest.mark.parametrize("outcomes", [("skip", "inconclusive"), ("pass", "error")])
def test_a_later_run_that_could_not_judge_does_not_compare_as_clean(qa, tmp_path, outcomes):
    write_report(report("first", one="pass", two="pass"), tmp_path / "a")
    write_report(report("second", one=outcomes[0], two=outcomes[1]), tmp_path / "b")
    done = qa("report", "compare", "a", "b")
    assert (done.returncode, "| unchecked | a.two |" in done.text) == (3, True)


def test_a_written_baseline_excuses_the_run_and_keeps_its_notes(qa, tmp_path):
    qa("toy", "--colour", "red", "--out", "out")
    (file := tmp_path / "known.json").write_text(
        '{"known": [{"id": "toy.colour", "note": "mine"}]}'
    )
    qa("report", "baseline", "out", "--out", file)
    assert json.loads(file.read_text())["known"][0]["note"] == "mine"
    assert qa("toy", "--colour", "red", "--baseline", file).returncode == 0
    assert "now passing" in qa("toy", "--baseline", file).text
    jsonschema.validate(
        json.loads((tmp_path / "out/report.json").read_text()),
        json.loads(qa("report", "schema").stdout),
    )


@pytest.mark.parametrize("text", ["{", '{"schema": "qarig.report/9"}'])
def test_what_is_no_report_is_a_usage_error(qa, tmp_path, text):
    (tmp_path / "r.json").write_text(text)
    assert qa("report", "markdown", "r.json").returncode == 2
