"""The checks of a small screen."""

import contextlib

from playwright.async_api import ElementHandle, Error

from qarig.student_loop.browser.tab import PHONE, Tab, obstacle
from qarig.student_loop.chat.find_input import open_launcher
from qarig.student_loop.record import CheckId

_REFLOW = 3.0
"""Seconds that a page has to rearrange itself, such as by sliding a sidebar away."""


async def _obstacle_in_any_frame(element: ElementHandle) -> str:
    why = await obstacle(element)
    frame = await element.owner_frame()
    while not why and frame and frame.parent_frame:
        why, frame = await obstacle(await frame.frame_element()), frame.parent_frame
    return why


async def _out_of_reach(tab: Tab, *, needs_button: bool) -> str:
    box = await tab.part("box")
    if why := await _obstacle_in_any_frame(box) if box else "is gone":
        return f"the input {why}"
    button = await tab.part("send") if needs_button else None
    if button and (why := await _obstacle_in_any_frame(button)):
        return f"the send button {why}"
    return ""


async def judge_phone(tab: Tab, *, needs_button: bool) -> None:
    why = ""

    async def reachable() -> bool | None:
        nonlocal why
        with contextlib.suppress(Error):
            why = await _out_of_reach(tab, needs_button=needs_button)
            if why and not await open_launcher(tab) and (point := await tab.measure("backdrop")):
                await tab.page.mouse.click(*point)
            return not why or None
        return None

    tab.record.judged[CheckId.OVERFLOW] += 1
    if not await tab.until(lambda snapshot: snapshot.overflow <= 1, _REFLOW / 2 * tab.stretch):
        what = f"the page is {tab.last.overflow} px wider than a screen of {PHONE['width']} px"
        tab.record.report(CheckId.OVERFLOW, what)
    if tab.had_box:
        tab.record.judged[CheckId.REACH] += 1
        if not await tab.keep_trying(reachable, _REFLOW * tab.stretch):
            raise tab.record.abort(CheckId.REACH, f"on the phone, {why or 'the input is gone'}")
