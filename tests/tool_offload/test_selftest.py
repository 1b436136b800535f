import asyncio

from qarig.core import run_selftest_case
from qarig.core.running.selftest import unproven
from qarig.tool_offload import SUITE
from qarig.tool_offload.defects import CASES


async def test_every_check_catches_its_defect():
    defects = [case for case in CASES if case.catches]
    results = await asyncio.gather(*(run_selftest_case(SUITE, t) for t in defects if not t.alone))
    results += [await run_selftest_case(SUITE, case) for case in defects if case.alone]
    assert [(r.case.name, r.problem) for r in results if r.problem] == []
    assert unproven(SUITE, results) == []
