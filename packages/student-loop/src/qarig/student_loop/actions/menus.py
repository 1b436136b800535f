"""Getting to a button that the app keeps in a menu or a closed sidebar."""

import contextlib

from playwright.async_api import ElementHandle, Error

from qarig.student_loop.actions.session import Session

_MOST_MENUS = 3


async def look_inside(session: Session, kind: str, near: str = "") -> ElementHandle | None:
    """Try the page's menus, or the one at the word `near`. The one that has it stays open."""
    tab = session.tab
    for index in range(_MOST_MENUS):
        if not (opener := await tab.part("opener", near, index)):
            break
        await session.click(opener)
        await session.settle()
        session.open_menu = opener
        if button := await tab.part("named", kind, near):
            return button
        await close(session)
    return None


async def _covers_the_chat(session: Session) -> bool:
    return bool((box := (await session.tab.look()).box) and box.covered)


async def close(session: Session) -> None:
    """Escape is only for a menu that is in the way, since that key may also stop a reply."""
    opener, session.open_menu = session.open_menu, None
    if opener:
        with contextlib.suppress(Error):  # the menu took its button with it
            if await opener.evaluate("o => __qarig.visible(o) && !__qarig.covered(o)"):
                await session.click(opener)
            elif await _covers_the_chat(session):
                await session.tab.page.keyboard.press("Escape")
        await session.settle()


async def leave(session: Session) -> None:
    """After a choice. A sidebar beside the chat may stay, so that its list can be used."""
    if session.open_menu and await _covers_the_chat(session):
        await close(session)
    session.open_menu = None
