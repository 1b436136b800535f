"""Whether the user got through the journey."""

from qarig.core import Blocked, Checks, Observed
from qarig.core.reports.text import count
from qarig.student_loop.harness.findings import step_evidence
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks, action_checks = Checks[LoopHarness](timeout=None), Checks[LoopHarness](timeout=None)


@checks.must("journey.steps")
async def steps(harness: LoopHarness) -> Observed:
    """The user cannot do what the journey does."""
    if found := harness.problems(CheckId.STEPS):
        raise harness.finding(found, steps=() if found[0][0].scenario else harness.steps)
    if not (taken := harness.steps):
        raise Blocked("the journey has no steps")
    for record in harness.records:
        if record.obstacle:
            raise Blocked(record.obstacle.partition(". ")[0], **step_evidence(taken))
        if record.ended_early and any(step is record.steps[-1] for step in taken):
            raise harness.ended_early(record)
    return Observed(count(len(taken), "step"), **step_evidence(taken))


@action_checks.must("journey.actions")
async def actions(harness: LoopHarness) -> Observed:
    """Some order of ordinary actions leaves the page or the prompt untrue."""
    done = harness.verify(CheckId.ACTIONS, "the journey has no act step; the monkey has them")
    return Observed(count(done, "action"))
