"""Starting a conversation, going back to one, and finding it again after a reload."""

import contextlib
import re

from playwright.async_api import ElementHandle, Error

from qarig.core import Skip
from qarig.student_loop.actions import menus
from qarig.student_loop.actions.session import BRIEF, PATIENCE, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import obstacle
from qarig.student_loop.chat.find_input import find_input, open_launcher
from qarig.student_loop.chat.reply_text import new_lines
from qarig.student_loop.chat.text_patterns import is_failure

_MOST_ENTRIES = 6


def _names(chat: list[Turn]) -> list[str]:
    return [name for turn in chat for name in (turn.tag, turn.title)]


def is_open(session: Session, chat: list[Turn]) -> bool:
    """The first question may also be the chat's title, so it counts only where nothing else can."""
    replies = [turn.opening for turn in chat if session.upstream.model]
    markers = replies + [turn.end for turn in chat[1:]] or [turn.end for turn in chat]
    return any(map(session.shows, markers))


async def _new_chat_button(session: Session) -> ElementHandle:
    for kind in ("new_chat", "clear"):
        if button := await session.tab.part("named", kind):
            return button
    if button := await menus.look_inside(session, "new_chat"):
        return button
    raise Skip("found no button for a new chat; new_chat under [loop.chat] names one")


async def require_new_chat_button(session: Session) -> None:
    await _new_chat_button(session)
    await menus.close(session)


async def new_chat(session: Session) -> bool:
    """False if the app stays in the conversation, as it may while it answers."""
    tab, button = session.tab, await _new_chat_button(session)
    before = tab.last
    has_left = await button.is_enabled() and await _leaves_the_chat(session, button)
    await menus.leave(session)
    if has_left and not await session.wait(lambda: tab.last.box, BRIEF):
        await _get_past_a_choice(session, before)
    return has_left


async def _leaves_the_chat(session: Session, button: ElementHandle) -> bool:
    tab, old = session.tab, session.history.turns
    tab.dialog_answer = ""
    await session.click(button)
    if not await session.wait(lambda: not is_open(session, old), BRIEF / 3):
        if second := await tab.part("confirmation") or await tab.part("revealed"):
            await session.click(second)
        if not await session.wait(lambda: not is_open(session, old), BRIEF):
            return False
    session.history.switch([])
    await session.settle()
    return True


async def _get_past_a_choice(session: Session, before: PageSnapshot) -> None:
    """Some apps first ask what kind of chat it is to be. A broken page offers no such choice."""
    tab = session.tab
    await open_launcher(tab)
    if await session.wait(lambda: tab.last.box):
        return
    broken = any(x.kind == "error" or is_failure(x.text) for x in new_lines(before, tab.last))
    if set(tab.last.controls) - set(before.controls) and not broken:
        raise Skip("the button for a new chat leads to a choice that the loop cannot make")


async def require_new_chat(session: Session) -> None:
    if not await new_chat(session):
        raise Skip("the button for a new chat did not lead to one; see new_chat in [loop.chat]")


async def is_listed(session: Session, chat: list[Turn]) -> bool:
    questions = [turn.tag for turn in chat] if is_open(session, chat) else []
    return bool(await session.tab.measure("isListed", _names(chat), questions))


def has_id(url: str) -> bool:
    return re.search(r"[\w-]*\d[\w-]{5,}|[/=#]\d+\b", url.split("/", 3)[-1]) is not None


async def _press(session: Session, entry: ElementHandle) -> None:
    """A closed sidebar may keep its list beyond the edge of the screen, where no mouse gets."""
    with contextlib.suppress(Error):  # the list was drawn anew
        await (entry.dispatch_event("click") if await obstacle(entry) else session.click(entry))


async def open_from_list(session: Session, chat: list[Turn]) -> bool:
    """Click the chat's entry. Where titles tell nothing, try the newest entries in turn."""
    for index in range(_MOST_ENTRIES):
        if not (entry := await session.tab.part("entry", _names(chat), index)):
            break
        if menu := (await entry.evaluate_handle("entry => entry.closest('select')")).as_element():
            await menu.select_option(element=entry)
        else:
            await _press(session, entry)
        if await session.wait(lambda: is_open(session, chat), BRIEF if index else PATIENCE):
            session.history.switch(chat)
            return True
    return False


async def _comes_back(session: Session, chat: list[Turn], *, expected: bool) -> bool:
    def is_back() -> bool:
        return is_open(session, chat)

    if not await session.wait(is_back, BRIEF) and session.is_loading:
        await session.wait(lambda: is_back() or not session.is_loading)
        await session.wait(is_back, BRIEF / 3)
    if is_back() or await open_from_list(session, chat):
        return True
    return expected and await session.wait(is_back)


async def find_again(session: Session, *, expected: bool = False) -> bool:
    """After a reload, the conversation is either on the page or in the list, or was not kept."""
    tab, chat = session.tab, session.history.turns
    # A splash screen may lie over a chat whose history has yet to load.
    if tab.last.box and tab.last.box.enabled and tab.last.box.covered:
        await find_input(tab)
    if not await _comes_back(session, chat, expected=expected):
        # The server may still remember them, so they are neither due nor forbidden in a prompt.
        session.history.turns = []
        return False
    markers = [marker for turn in chat for marker in turn.markers]
    if not session.shows(chat[0].end) and (preview := await tab.part("preview", markers)):
        await session.click(preview)
        await session.wait(lambda: session.shows(chat[0].end))
    return True
