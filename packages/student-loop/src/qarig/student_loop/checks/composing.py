"""Writing a message, and sending it a second time."""

from qarig.core import Checks
from qarig.student_loop.actions import composing, faults, keyboard, revising
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)


@checks.must("input.ime")
async def input_method(stage: Stage) -> None:
    """Whoever types Chinese, Japanese or Korean sends half a sentence."""
    async with stage.session(
        "confirm an input method's text with Enter", any_model=True
    ) as session:
        await session.ask()
        await keyboard.confirm_a_composition(session)


@checks.should("input.line-break")
async def line_break(stage: Stage) -> None:
    """Whoever presses Shift+Enter for a new line sends half a message."""
    async with stage.session("press Shift+Enter", any_model=True) as session:
        await session.ask()
        await keyboard.break_a_line(session)


@checks.should("input.blank")
async def blank(stage: Stage) -> None:
    """A stray Enter costs a model call, and some providers refuse each prompt with a blank turn."""
    async with stage.session("send only spaces") as session:
        await session.ask()
        await session.ask()
        await keyboard.send_a_blank(session)


@checks.should("input.double-enter")
async def double_enter(stage: Stage) -> None:
    """On a slow network, an impatient user asks twice and pays twice."""
    async with stage.session("press Enter twice") as session:
        await session.ask()
        await keyboard.press_enter_twice(session)


@checks.should("input.same-message")
async def same_message(stage: Stage) -> None:
    """A second "yes" or "go on" is taken for a duplicate of the first, and vanishes."""
    async with stage.session("send the same text again") as session:
        await session.ask()
        await session.ask()
        await keyboard.repeat_the_question(session)


@checks.must("input.draft")
async def draft(stage: Stage) -> None:
    """Whoever writes the next question during a reply loses it."""
    async with stage.session("write during a reply") as session:
        await session.ask()
        await keyboard.write_during_a_reply(session)


@checks.should("input.focus")
async def focus(stage: Stage) -> None:
    """After each reply the user has to find the input again, which is hard without a mouse."""
    async with stage.session("type on after a reply") as session:
        await session.ask()
        await keyboard.type_on(session)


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
