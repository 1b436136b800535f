"""Finds what a journey names: by its label or text, as a person would, or by a selector."""

import contextlib
import re
from collections.abc import Iterator
from typing import Literal

from playwright.async_api import Error, Frame, Locator

from qarig.core import UsageError
from qarig.student_loop.browser.tab import Tab, keep_trying
from qarig.student_loop.record import CheckId

Purpose = Literal["click", "fill", "choose", "read"]

_SELECTOR = re.compile(r"[#.][A-Za-z_]|\[[\w-]+[\]~|^$*]?=?|(?:css|role|text|xpath)=|//")


def _readings(frame: Frame, target: str, purpose: Purpose) -> Iterator[Locator]:
    if _SELECTOR.match(target):
        yield frame.locator(target)
        return
    for exact in (True, False):
        if purpose == "click":
            yield frame.get_by_role("button", name=target, exact=exact)
            yield frame.get_by_role("link", name=target, exact=exact)
        if purpose == "choose":
            yield frame.get_by_role("radiogroup", name=target, exact=exact)
            yield frame.get_by_role("combobox", name=target, exact=exact)
            yield frame.get_by_role("group", name=target, exact=exact)
        yield frame.get_by_label(target, exact=exact)
        if purpose == "fill":
            yield frame.get_by_placeholder(target, exact=exact)
        elif purpose != "choose":
            yield frame.get_by_text(target, exact=exact)


async def find(tab: Tab, target: str, purpose: Purpose) -> Locator | None:
    """The visible matches of the first reading that has any, now."""
    for frame in tab.frames:
        for reading in _readings(frame, target, purpose):
            visible = reading.filter(visible=True)
            try:
                if await tab.answered(visible.count()):
                    return visible
            except Error as error:
                if re.search("parsing|not a valid|Unknown engine", error.message):
                    raise UsageError(f"{target!r} is not a valid selector") from None
    return None


async def locate(tab: Tab, target: str, purpose: Purpose) -> Locator:
    limit = tab.timeout
    if found := await keep_trying(lambda: find(tab, target, purpose), limit):
        return found.first
    raise tab.record.abort(
        CheckId.STEPS, f"found nothing to {purpose} by {target!r} in {limit:g} s"
    )


async def texts(tab: Tab, target: str) -> list[str]:
    with contextlib.suppress(Error):
        if found := await find(tab, target, "read"):
            return await tab.answered(found.all_inner_texts())
    return []


async def choose(tab: Tab, target: str, option: str | int) -> None:
    group = await locate(tab, target, "choose")
    kind = await group.evaluate("group => group.localName + ' ' + group.role")
    if kind.startswith("select"):
        if isinstance(option, int):
            await group.select_option(index=option - 1)
        else:
            await group.select_option(option)
        return
    name = None if isinstance(option, int) else option
    if kind.endswith("combobox"):
        await group.click()
        options = group.page.get_by_role("option", name=name)
    else:
        options = group.get_by_role("radio", name=name).or_(
            group.get_by_role("checkbox", name=name)
        )
    await options.nth(option - 1 if isinstance(option, int) else 0).click()
