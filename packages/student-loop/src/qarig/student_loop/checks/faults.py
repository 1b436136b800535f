"""A model that fails. Each check has the app to itself, since a fault may bring it down."""

from qarig.core import Checks, Observed
from qarig.student_loop.actions import faults
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)


async def _recover_from(stage: Stage, fault: faults.Fault) -> Observed:
    async with stage.session(f"meet {fault.name}") as session:
        await session.ask()
        await faults.watch_a_healthy_reply(session)
        outcome = await faults.meet_a_fault(session, fault)
        await session.ask()
    return Observed(outcome)


@checks.must("fault.error", alone=True)
async def error(stage: Stage) -> Observed:
    """When the model answers 500, the user is told nothing, or cannot go on."""
    return await _recover_from(stage, faults.ERROR)


@checks.must("fault.early-end", alone=True)
async def early_end(stage: Stage) -> Observed:
    """A stream that ends without its last event leaves half a reply that looks whole."""
    return await _recover_from(stage, faults.EARLY_END)


@checks.must("fault.empty", alone=True)
async def empty(stage: Stage) -> None:
    """One empty reply leaves the chat busy, or makes the provider refuse each later question."""
    async with stage.session("meet an empty reply") as session:
        await session.ask()
        await faults.meet_an_empty_reply(session)
        await session.ask()


@checks.must("fault.stall", alone=True)
async def stall(stage: Stage) -> Observed:
    """While the model is silent, the chat looks dead, or stays so."""
    async with stage.session("meet a model that stalls") as session:
        await session.ask()
        outcome = await faults.meet_a_stall(session)
        await session.ask()
    return Observed(outcome)


@checks.must("fault.drop", alone=True)
async def drop(stage: Stage) -> Observed:
    """A lost connection to the model leaves half a reply that looks whole, or ends the app."""
    return await _recover_from(stage, faults.DROP)
