"""Reloads: plain, in the middle of a reply, and with each of the page's requests late."""

from collections.abc import Sequence

from qarig.core import Skip
from qarig.student_loop.actions import chats
from qarig.student_loop.actions.session import Session
from qarig.student_loop.browser import races

KEEPS_NOTHING = "the app keeps no conversation over a reload"


async def require_whole(session: Session, before: Sequence[str]) -> None:
    """`before` has the markers that the page showed earlier, in their order."""
    if not await session.wait(lambda: session.shows(*before)):
        questions = {turn.end for turn in session.history.turns}
        lost = {marker for marker in before if not session.shows(marker)}
        session.fail_afterwards(f"a {'question' if lost & questions else 'reply'} is gone")
    await session.settle()
    await session.judge_page()
    if [marker for marker in session.whole_markers() if marker in before] != list(before):
        session.fail_afterwards("the turns are out of order")


async def reload(session: Session, *, last: int = 0) -> bool:
    """Whether the app has kept the conversation. It must, if it showed that it would.

    With `last`, only so many of the newest markers need to come back.
    """
    before, url = session.whole_markers()[-last:], session.tab.page.url
    promise = ""
    if await chats.is_listed(session, session.history.turns):
        promise = "was in the list of chats"
    elif url != session.entrance and chats.has_id(url):
        promise = "has its id in the URL"
    await session.reload()
    session.after = "after a reload"
    if not before:
        return await chats.find_again(session) if session.history.turns else False
    if await chats.find_again(session, expected=bool(promise)):
        await require_whole(session, before)
        return True
    if promise:
        session.fail_afterwards(f"a conversation that {promise} is gone")
    return False


async def require_kept(session: Session) -> None:
    """Skip unless a reload brings the conversation back."""
    await session.reload()
    if not await chats.find_again(session):
        raise Skip(KEEPS_NOTHING)
    await session.settle()


async def reload_midway(session: Session) -> None:
    """The conversation must have a finished turn, by which the app is known to keep history."""
    before = session.whole_markers()
    gate = await session.start(turn := session.upstream.new_turn())
    await session.reload()
    session.after = "after a reload in the middle of a reply"
    if await chats.find_again(session):
        if not await session.wait(lambda: session.shows(turn.end)):
            session.fail_afterwards("the question is gone")
        await require_whole(session, before)
    gate.release()
    await session.wait(lambda: session.upstream.is_over(turn) and not session.busy)
    await session.settle()
    await session.judge_page()


async def reload_with_delays(session: Session) -> int:
    """Says how many requests were delayed."""
    before, tab = session.whole_markers(), session.tab
    tab.traffic.calls.clear()
    await require_kept(session)
    if not (routes := races.routes_of_the_load(tab)):
        raise Skip("the page makes no request that could come late")
    for late in routes:
        await races.reload_with_late(tab, late)
        session.after = f"after a reload in which {late} came late"
        if not await chats.find_again(session, expected=True):
            session.fail_afterwards("the conversation is gone")
        await require_whole(session, before)
    return len(routes)
