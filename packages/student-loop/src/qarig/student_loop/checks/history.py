"""What an app keeps over a reload."""

from qarig.core import Checks, Observed, Skip
from qarig.core.reports.text import count
from qarig.student_loop.actions import chats, reloading
from qarig.student_loop.actions.session import transcript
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


@checks.should("history.hidden")
async def hidden(stage: Stage) -> None:
    """After a reload the chat looks new, but the model answers from turns that nobody can see."""
    async with stage.session("reload, and ask in what looks like a new chat") as session:
        earlier = await session.ask()
        await session.reload()
        await chats.find_again(session)
        await session.send(turn := stage.upstream.new_turn())
        await session.finish(turn, judge_prompt=False)
        is_sent = any(earlier.end in request.prompt for request in turn.requests)
        if is_sent and not any(map(session.shows, earlier.markers)):
            what = "after a reload, the prompt has a turn that the page no longer shows"
            session.fail(what, prompt=transcript(turn))


@checks.must("history.reload-race")
async def reload_race(stage: Stage) -> Observed:
    """On a slow network, a reload doubles or loses turns."""
    async with stage.session("reload with each request late in turn", any_model=True) as session:
        await session.ask()
        await session.ask()
        delayed = await reloading.reload_with_delays(session)
    return Observed(f"{count(delayed, 'request')} delayed in turn")
