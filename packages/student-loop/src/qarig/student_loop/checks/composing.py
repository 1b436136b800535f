"""Writing a message, and sending it a second time."""

from qarig.core import Checks
from qarig.student_loop.actions import composing, faults, revising
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)


@checks.must("input.ime")
async def input_method(stage: Stage) -> None:
    """Whoever types Chinese, Japanese or Korean sends half a sentence."""
    async with stage.session(
        "confirm an input method's text with Enter", any_model=True
    ) as session:
        await session.ask()
        await composing.confirm_a_composition(session)


@checks.must("input.failed-send")
async def failed_send(stage: Stage) -> None:
    """A moment without network costs the user what they have written."""
    try:
        # A visit for each, since the notice of the first may still show during the second.
        for what, status in (("network", None), ("server", 503)):
            async with stage.session(f"send while the {what} is down", any_model=True) as session:
                await session.ask()
                await faults.watch_a_healthy_reply(session)
                await composing.send_in_vain(session, status)
                await session.ask()
    except composing.NoPlainRequest:
        async with stage.session("send over a dead connection", relay=True) as session:
            await session.ask()
            await faults.watch_a_healthy_reply(session)
            await composing.send_offline(session)


@checks.must("input.regenerate")
async def regenerate(stage: Stage) -> None:
    """Asking for another reply doubles the turn, on the page or in the prompt."""
    async with stage.session("regenerate a reply") as session:
        await session.ask()
        await session.ask()
        await revising.regenerate(session)
        await session.ask()


@checks.must("input.edit")
async def edit(stage: Stage) -> None:
    """An edited question stands beside its old form, on the page or in the prompt."""
    async with stage.session("edit a question") as session:
        await session.ask()
        await session.ask()
        await revising.edit(session)
        await session.ask()
