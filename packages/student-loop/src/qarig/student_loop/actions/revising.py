"""Asking for another reply, and editing a question."""

import contextlib
import dataclasses

from playwright.async_api import ElementHandle, Error

from qarig.core import Skip
from qarig.student_loop.actions import menus
from qarig.student_loop.actions.session import BRIEF, Session
from qarig.student_loop.actions.turns import Turn


async def _button(session: Session, kind: str, near: str) -> ElementHandle:
    """Many apps show it only under the pointer."""
    if holder := await session.tab.part("holder", near):
        with contextlib.suppress(Error):
            await holder.hover(timeout=BRIEF * 1000)
    for _ in range(2):
        if button := await session.tab.part("named", kind, near):
            return button
        await session.settle()
    if button := await menus.look_inside(session, kind, near):
        return button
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
    session.upstream.require_model()
    old = _last_turn(session)
    await ask_again(session, old, await _button(session, "regenerate", old.closing))


async def ask_again(session: Session, old: Turn, button: ElementHandle) -> None:
    """The new reply must take the place of the old one."""
    new = dataclasses.replace(old, version=old.version + 1, requests=[], manner={}, whole=False)
    session.upstream.expect(new)
    session.after, session.idle = "after regenerating", await session.tab.look()
    await session.click(button)
    if not await session.wait(lambda: new.requests, BRIEF / 3) and (
        item := await session.tab.part("menuItem", "regenerate")
    ):
        await session.click(item)
    await _replace(session, old, new)


async def _submit_the_edit(session: Session, editor: ElementHandle, new: Turn) -> None:
    tab = session.tab
    if saver := await tab.part("saver", new.end):
        await session.click(saver)
    else:
        await editor.press("Enter")
    if await session.wait(lambda: new.requests, BRIEF / 3):
        return
    if confirmation := await tab.part("confirmation"):
        await session.click(confirmation)
    elif not (saver or session.is_sending) and (unsent := await tab.part("editor", new.end)):
        await unsent.press("Control+Enter")


async def edit(session: Session) -> None:
    session.upstream.require_model()
    tab, old = session.tab, _last_turn(session)
    button, new = await _button(session, "edit", old.end), session.upstream.new_turn()
    session.idle, dialogs, tab.dialog_answer = await tab.look(), len(tab.dialogs), new.question
    await session.click(button)
    await session.wait(lambda: old.end in tab.last.fields or len(tab.dialogs) > dialogs, BRIEF)
    if editor := await tab.part("editor", old.end):
        await editor.press("ControlOrMeta+a")  # a code editor keeps a selection of its own
        await editor.fill(new.question)
        await _submit_the_edit(session, editor, new)
    elif len(tab.dialogs) == dialogs:
        raise Skip("the edit button opens no editor for the message; edit under [loop.chat] may")
    if not await session.wait(lambda: new.requests):
        if new.end not in tab.last.text + tab.last.fields:
            session.fail("after editing a question, its new text is gone")
        session.history.turns = []
        raise Skip("the app asks for no new reply after an edit")
    session.after = "after editing a question"
    await _replace(session, old, new)
