"""Records how each nightly session ended, and sums them up in one report."""

import functools
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nox
from sessions.workspace import REPORTS

from qarig.core import Report, Result, read_report
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_id
from qarig.core.reports.merge import merge
from qarig.core.reports.model import RunInfo
from qarig.core.reports.terminal import conclude, say

_FRESH_FOR = 24 * 3600


@nox.session(venv_backend="none", tags=["nightly"], allow_parallel=False)
def selftest(session: nox.Session) -> None:
    """Every check catches a planted defect, and blames nothing healthy."""
    session.run("qa", "selftest", *session.posargs, "--out", str(REPORTS / session.name))


def _recorded(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def run(session: nox.Session, **parameters: Any) -> None:
        folder, started = REPORTS / session.name, time.monotonic()
        shutil.rmtree(folder, ignore_errors=True)
        outcome, summary = "pass", " ".join(session.posargs and ["only with", *session.posargs])
        try:
            function(session, **parameters)
        except BaseException as error:
            skipped = "Skip" in type(error).__name__
            outcome, summary = "skip" if skipped else "fail", "not run: " * skipped + str(error)
            raise
        finally:
            folder.mkdir(parents=True, exist_ok=True)
            took = round((time.monotonic() - started) * 1000)
            record = {"outcome": outcome, "summary": summary, "duration_ms": took}
            (folder / "outcome.json").write_text(json.dumps(record))

    return run


NIGHTLY: list[str] = []
for _name, _session in nox.registry.get().items():
    if "nightly" in _session.tags:
        _session.func = _recorded(_session.func)
        _cases = getattr(_session, "parametrize", None)
        NIGHTLY += [f"{_name}({case})" for case in _cases] if _cases else [_name]


def _fresh(path: Path) -> bool:
    return path.is_file() and time.time() - path.stat().st_mtime < _FRESH_FOR


@nox.session(name="nightly-report", venv_backend="none", tags=["nightly"], allow_parallel=False)
def nightly_report(session: nox.Session) -> None:
    """One report of the nightly sessions of the last 24 hours, which may have run in parts."""
    results = []
    for name in NIGHTLY:
        file = REPORTS / name / "outcome.json"
        record = (
            json.loads(file.read_text())
            if _fresh(file)
            else {"outcome": "skip", "summary": "not run"}
        )
        results.append(
            Result(id=name, level="must", reproduce=f"tools/run nox -s '{name}'", **record)
        )
        last = results[-1]
        say(f"{last.outcome:>5}  {name:28} {last.duration_ms // 1000:5} s  {last.summary}")
    table = Report(
        run=RunInfo(id=new_run_id(), suite="nightly", target="the sessions", seed=0),
        results=results,
    )
    found = (path for name in NIGHTLY for path in sorted((REPORTS / name).rglob("report.json")))
    parts = [table, *(read_report(path) for path in found if _fresh(path))]
    folder = REPORTS / "nightly"
    report = write_report(merge(parts, folder, suite="nightly"), folder)
    conclude(report)
    if report.exit_status:
        session.error("the night did not pass")
