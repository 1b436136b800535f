import asyncio

from qarig.core import run_trial
from qarig.core.running.selftest import unproven
from qarig.tool_offload import SUITE
from qarig.tool_offload.suite.defects import all_trials


async def test_every_check_catches_its_defect():
    defects = [trial for trial in all_trials() if trial.catches]
    results = await asyncio.gather(*(run_trial(SUITE, t) for t in defects if not t.alone))
    results += [await run_trial(SUITE, trial) for trial in defects if trial.alone]
    assert [(r.trial.name, r.problem) for r in results if r.problem] == []
    assert unproven(SUITE, results) == []
