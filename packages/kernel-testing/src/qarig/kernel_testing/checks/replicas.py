"""Several replicas share the work."""

from qarig.core import Checks
from qarig.kernel_testing.checks.basics import QUIET
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.rig import Rig

checks = Checks[Rig]()


async def _is_run_once(talk: Dialogue, at: int) -> None:
    turn = await talk.say(at=at, hold="start")
    await talk.held(turn)
    if await talk.until(lambda: turn.model_calls > 1, timeout=1.5 * QUIET):
        raise talk.finding(f"the model was asked {turn.model_calls} times at once for {turn}")
    await talk.finish("lost", "unended")


@checks.must("replicas.one-run")
async def one_run(rig: Rig) -> None:
    """A message is run by one replica, and every replica shows the same history. Else each
    replica that is added multiplies the bill and the effects.
    """
    if rig.unshared:
        raise rig.unshared
    rig.need_two_replicas()
    async with rig.dialogue() as talk:
        for at in rig.up:
            await _is_run_once(talk, at)
        for at in rig.up:
            await talk.settle(at=at)
            talk.verify("lost", "unended", "doubled", "terminal")
