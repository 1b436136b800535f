"""What an app keeps over a reload."""

from qarig.core import Checks, Observed, Skip
from qarig.core.reports.text import count
from qarig.student_loop.actions import chats, reloading
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)


@checks.must("history.reload")
async def reload(stage: Stage) -> None:
    """A conversation that the app offers to come back to is no longer what was said."""
    async with stage.session("reload, and go on", any_model=True) as session:
        await session.ask()
        await session.ask()
        if not await reloading.reload(session):
            raise Skip(reloading.KEEPS_NOTHING)
        await session.ask()
        first, markers = session.history.turns, session.whole_markers()
        if not (
            await chats.is_listed(session, first)
            and await session.tab.part("named", "new_chat")
            and await chats.new_chat(session)
        ):
            return
        await session.ask()
        # Otherwise it was no list, but the title of the open conversation.
        if await chats.is_listed(session, first):
            await reloading.reload(session)
            if not await chats.open_from_list(session, first):
                session.fail_afterwards("an earlier conversation is gone from the list of chats")
            await reloading.require_whole(session, markers)


@checks.must("history.reload-race")
async def reload_race(stage: Stage) -> Observed:
    """On a slow network, a reload doubles or loses turns."""
    async with stage.session("reload with each request late in turn", any_model=True) as session:
        await session.ask()
        await session.ask()
        delayed = await reloading.reload_with_delays(session)
    return Observed(f"{count(delayed, 'request')} delayed in turn")
