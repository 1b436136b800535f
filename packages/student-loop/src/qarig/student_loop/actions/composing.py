"""Sending a message over a failing network."""

import contextlib
from collections.abc import Callable
from typing import NoReturn

from playwright.async_api import Error, Route

from qarig.core import Skip
from qarig.student_loop.actions.faults import Notices, unlocking_button
from qarig.student_loop.actions.revising import ask_again
from qarig.student_loop.actions.session import BRIEF, PATIENCE, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.browser.proxy import NetworkFault


class NoPlainRequest(Skip):
    """The message went by WebSocket, or was encoded."""


def _safety_of(session: Session, turn: Turn) -> Callable[[], bool]:
    """Tells whether the user still has the text, and can see that it was not sent."""
    session.after = "after a send that failed"
    notices = Notices(session, turn)

    def is_safe() -> bool:
        told = notices.are_shown()
        return turn.end in session.tab.last.fields or (told and session.shows(turn.end))

    return is_safe


def _fail_as_lost(session: Session, turn: Turn) -> NoReturn:
    if session.shows(turn.end):
        session.fail_afterwards("the message looks sent, and the page does not say why not")
    session.fail_afterwards("its text is neither in the input nor on the page")


async def send_offline(session: Session) -> None:
    """The connection is dead and the page does not know yet, as after a laptop's sleep."""
    tab, turn = session.tab, session.upstream.new_turn()
    box = await tab.part("box")
    assert box
    await box.fill(turn.question)
    session.begin(turn, await tab.look())
    tab.proxy.fault = outage = NetworkFault(offline=True)
    await session.chat.sender.try_once(turn.question)
    if not await session.wait(lambda: outage.lost):
        raise Skip("the page sent nothing that could be lost")
    is_safe = _safety_of(session, turn)
    await session.settle()
    if await session.wait(is_safe):
        return
    # The page may hold the message back, and try to connect at growing intervals.
    tab.proxy.fault = None
    if not await session.wait(lambda: turn.requests or is_safe(), 3 * PATIENCE):
        _fail_as_lost(session, turn)


async def send_in_vain(session: Session, status: int | None = None) -> None:
    """The request that carries the message gets this status, or else no answer at all."""
    tab, turn = session.tab, session.upstream.new_turn()
    if tab.traffic.posts_forms:
        raise Skip("the app posts a plain form, so the browser handles a failed send")
    failed: list[Route] = []

    async def sabotage(call: Route) -> None:
        request = call.request
        with contextlib.suppress(Error):
            if turn.tag.encode() not in request.url.encode() + (request.post_data_buffer or b""):
                await call.fallback()
                return
            failed.append(call)
            refusal = {"error": "Service unavailable", "message": "Service unavailable"}
            await (call.fulfill(status=status, json=refusal) if status else call.abort())

    await tab.page.route("**/*", sabotage)
    try:
        await session.send(turn)
        await session.wait(lambda: failed or turn.requests)
        if turn.requests or not failed:
            await session.finish(turn)
            raise NoPlainRequest(
                "no HTTP request holds the message as plain text, so none could be failed"
            )
        is_safe = _safety_of(session, turn)
        await session.settle()
        is_kept = await session.wait(is_safe)
        # A page that has lost its server may reload itself once that answers again.
        if is_kept and not status and await session.wait(lambda: not is_safe(), 2 * BRIEF):
            is_kept = await session.wait(is_safe)
        if not is_kept:
            _fail_as_lost(session, turn)
    finally:
        with contextlib.suppress(Error):
            await tab.page.unroute("**/*", sabotage)
    if retry := await unlocking_button(session):
        await (ask_again(session, turn, retry) if session.upstream.model else session.click(retry))
