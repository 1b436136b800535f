"""Tells a store in memory from a fault in recovery, so that it is reported once."""

from qarig.core import Finding, Inconclusive
from qarig.kernel_testing.drivers.base import Denied
from qarig.kernel_testing.harness.harness import KernelHarness

_REPORTER = "faults.kill-model"


async def _lost_in_a_restart(harness: KernelHarness) -> Finding | None:
    async with harness.faults() as cluster, harness.conversation() as conversation:
        turn = await conversation.post_until_accepted(timeout=harness.cold_timeout)
        await conversation.wait_idle(harness.cold_timeout)
        await conversation.finish("lost", "unended")
        await cluster.restart_all()
        if await conversation.until(lambda: turn.copies(conversation.items), harness.timeout / 2):
            return None
        if conversation.unreadable and not isinstance(conversation.unreadable, Denied):
            return None  # which is no sign of where the history was kept
        return conversation.finding(
            f"a finished conversation is gone after a SIGKILL, as with a store in memory: {turn}"
        )


async def history_lost_in_restart(harness: KernelHarness) -> Finding | None:
    """Replicas that share a history keep it elsewhere, so only a lone one is tried."""
    cluster = harness.cluster
    if len(harness.urls) > 1 or not cluster.replicas or harness.promises.client_history:
        return None
    if not cluster.tried_restart:
        # Twice, since a store in memory that saves itself on a timer may just have done so.
        lost = await _lost_in_a_restart(harness)
        cluster.lost_in_restart = lost or await _lost_in_a_restart(harness)
        cluster.tried_restart = True
    if cluster.lost_in_restart:
        harness.need_shared_history()
    return cluster.lost_in_restart


async def need_durable_history(harness: KernelHarness) -> None:
    if finding := await history_lost_in_restart(harness):
        raise Inconclusive.blocked_by(_REPORTER, finding)
