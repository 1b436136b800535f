"""What an app keeps over a reload."""

from qarig.core import Checks, Observed, Skip
from qarig.core.reports.text import count
from qarig.core.suites.system_prompt import system_prompt_problem
from qarig.student_loop.actions import chats, reloading
from qarig.student_loop.actions.session import transcript
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)
_MANY_TURNS = 11
"""Past the 10 or 20 messages that a query gives by default."""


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


@checks.should("history.long")
async def long(stage: Stage) -> Observed:
    """Past a page of messages, the system prompt is trimmed away or a reload shows old turns."""
    async with stage.session(f"hold a conversation of {_MANY_TURNS} turns, and reload") as session:
        first = (await session.ask()).requests[-1].system
        session.after = "in a long conversation"
        for _ in range(_MANY_TURNS - 1):
            turn = await session.ask()
            found = [system_prompt_problem(first, r.system, r.prompt) for r in turn.requests]
            if all(found):
                session.fail_afterwards(str(found[0]), prompt=transcript(turn))
        # Older turns may be loaded only when the user scrolls up.
        is_kept = await reloading.reload(session, last=len(turn.markers))
    return Observed(count(_MANY_TURNS, "turn") + ", and a reload" * is_kept)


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
