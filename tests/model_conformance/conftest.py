import pytest

from qarig.core import RunOptions, run_suite
from qarig.model_conformance import SUITE, ConformanceSettings


@pytest.fixture
def check(tmp_path):
    """Run the suite, and return the report with its findings by id."""

    async def run(*only, time_limit=None, **settings):
        options = RunOptions(only=only, out=tmp_path / "run", time_limit=time_limit)
        settings = {"cache_prefix_tokens": 1500, **settings}
        report = await run_suite(SUITE, ConformanceSettings(**settings), options)
        findings = {r.id: r for r in report.results if r.outcome in ("fail", "warn", "error")}
        return report, findings

    return run
