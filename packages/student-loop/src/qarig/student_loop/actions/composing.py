"""Writing a message: with an input method, over a failing network, and a second time."""

import contextlib
import dataclasses

from playwright.async_api import ElementHandle, Error, Route

from qarig.core import Skip
from qarig.student_loop.actions.faults import Notices
from qarig.student_loop.actions.session import BRIEF, Session
from qarig.student_loop.actions.turns import Turn

_COMPOSING = 229
"""The key code of any key that an input method takes."""


async def confirm_a_composition(session: Session) -> None:
    tab, turn = session.tab, session.upstream.new_turn()
    box = await tab.part("box")
    assert box
    await box.fill(turn.question)
    devtools = await tab.page.context.new_cdp_session(tab.page)
    selection = {"selectionStart": 5, "selectionEnd": 5}
    await devtools.send("Input.imeSetComposition", {"text": "nihao"} | selection)
    enter = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": _COMPOSING}
    await devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown"} | enter)
    await devtools.send("Input.insertText", {"text": "你好"})

    def is_sent() -> bool:
        return bool(turn.requests) or session.shows(turn.end)

    if await session.wait(is_sent, BRIEF / 2) or (
        turn.end not in tab.last.fields and await session.wait(is_sent)
    ):
        session.fail("the Enter that confirms an input method's text sends the message")
    if turn.end not in tab.last.fields:
        session.fail("the Enter that confirms an input method's text empties the input")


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
            raise Skip("no HTTP request holds the message as plain text, so none could be failed")
        session.after = "after a send that failed"
        notices = Notices(session, turn)

        def is_safe() -> bool:
            told = notices.are_shown()
            return turn.end in tab.last.fields or (told and session.shows(turn.end))

        await session.settle()
        is_kept = await session.wait(is_safe)
        # A page that has lost its server may reload itself once that answers again.
        if is_kept and not status and await session.wait(lambda: not is_safe(), 2 * BRIEF):
            is_kept = await session.wait(is_safe)
        if not is_kept:
            if session.shows(turn.end):
                session.fail_afterwards("the message looks sent, and the page does not say why not")
            session.fail_afterwards("its text is neither in the input nor on the page")
    finally:
        with contextlib.suppress(Error):
            await tab.page.unroute("**/*", sabotage)


async def _button(session: Session, kind: str, near: str) -> ElementHandle:
    """Many apps show it only under the pointer."""
    if holder := await session.tab.part("holder", near):
        with contextlib.suppress(Error):
            await holder.hover(timeout=BRIEF * 1000)
    for _ in range(2):
        if button := await session.tab.part("named", kind, near):
            return button
        await session.settle()
    raise Skip(f"found no {kind} button; {kind} under [loop.chat] names one")


def _last_turn(session: Session) -> Turn:
    turns = session.history.turns
    if not (turns and turns[-1].whole and session.shows(turns[-1].closing)):
        raise Skip("the conversation does not end with a whole turn")
    return turns[-1]


async def _replace(session: Session, old: Turn, new: Turn) -> None:
    history = session.history
    history.turns.remove(old)
    history.replaced += [marker for marker in old.markers if marker not in new.markers]
    kept = [marker for marker in session.whole_markers() if marker in session.idle.text]
    session.begin(new)
    await session.finish(new)
    if not await session.wait(lambda: session.shows(new.end, *kept)):
        session.fail_afterwards("an earlier message is gone")


async def regenerate(session: Session) -> None:
    session.require_model()
    old = _last_turn(session)
    button = await _button(session, "regenerate", old.closing)
    new = dataclasses.replace(old, version=old.version + 1, requests=[], manner={}, whole=False)
    session.upstream.expect(new)
    session.after, session.idle = "after regenerating", await session.tab.look()
    await session.click(button)
    if not await session.wait(lambda: new.requests, BRIEF / 3) and (
        item := await session.tab.part("menuItem", "regenerate")
    ):
        await session.click(item)
    await _replace(session, old, new)


async def edit(session: Session) -> None:
    session.require_model()
    tab, old = session.tab, _last_turn(session)
    button, new = await _button(session, "edit", old.end), session.upstream.new_turn()
    session.idle, dialogs, tab.dialog_answer = await tab.look(), len(tab.dialogs), new.question
    await session.click(button)
    await session.wait(lambda: old.end in tab.last.fields or len(tab.dialogs) > dialogs, BRIEF)
    if editor := await tab.part("editor", old.end):
        await editor.fill(new.question)
        if saver := await tab.part("saver", new.end):
            await session.click(saver)
        else:
            await editor.press("Enter")
    elif len(tab.dialogs) == dialogs:
        raise Skip("the edit button opens no editor for the message; edit under [loop.chat] may")
    if not await session.wait(lambda: new.requests):
        session.history.turns = []
        raise Skip("the app asks for no new reply after an edit")
    session.after = "after editing a question"
    await _replace(session, old, new)
