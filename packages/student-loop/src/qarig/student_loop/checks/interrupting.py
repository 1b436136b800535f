"""What people do while a reply is on its way."""

from qarig.core import Checks, Observed
from qarig.student_loop.actions import chats, interrupting, reloading
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)


@checks.must("stop.hangs-up")
async def hangs_up(stage: Stage) -> None:
    """After Stop the model writes on unseen, and every word is paid for."""
    async with stage.session("stop in the middle of a reply") as session:
        await session.ask()
        await interrupting.stop_midway(session)
        await session.ask()


@checks.must("stop.before-first-word")
async def before_the_first_word(stage: Stage) -> None:
    """The user cannot get out of waiting for a slow model."""
    async with stage.session("stop before the first word") as session:
        await session.ask()
        await interrupting.stop_before_the_first_word(session)
        await session.ask()


@checks.must("midway.switch-chat")
async def switch_chat(stage: Stage) -> Observed | None:
    """The words of a reply land in whichever conversation is open."""
    async with stage.session("leave a conversation in the middle of a reply") as session:
        await session.ask()
        first = session.history.turns
        if not await interrupting.switch_midway(session):
            await session.ask()
            # A button that never works shows nothing about the app.
            await chats.require_new_chat(session)
            return Observed("the app keeps the user in a conversation until the reply is over")
        await session.ask()
        second = session.history.turns
        if await interrupting.switch_midway(session, to=first):
            await session.ask()
            if await chats.open_from_list(session, second):
                await session.settle()
                await session.judge_page()
    return None


@checks.must("midway.reload")
async def reload(stage: Stage) -> Observed | None:
    """A user who reloads during a slow reply loses the question, or the chat."""
    async with stage.session("reload in the middle of a reply") as session:
        await session.ask()
        await reloading.reload_midway(session)
        kept = bool(session.history.turns)
        await session.ask()
    return None if kept else Observed("the app keeps no conversation, and the chat works again")


@checks.must("midway.send-again")
async def send_again(stage: Stage) -> Observed:
    """A second message makes two replies run into each other."""
    async with stage.session("send again in the middle of a reply") as session:
        await session.ask()
        outcome = await interrupting.send_again(session)
        await session.ask()
    return Observed(outcome)
