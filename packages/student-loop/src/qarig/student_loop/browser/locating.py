"""Finds what a journey names: by its label or text, as a person would, or by a selector."""

import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Literal, TypeVar

from playwright.async_api import Error, Frame, Locator

from qarig.core import UsageError
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.record import CheckId

T = TypeVar("T")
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


async def _first_match(
    tab: Tab, target: str, purpose: Purpose, read: Callable[[Locator], Awaitable[T]]
) -> tuple[Locator, T] | None:
    """The visible matches of the first reading that has any now, and what `read` gave for them."""
    for frame in tab.frames:
        for reading in _readings(frame, target, purpose):
            visible = reading.filter(visible=True)
            try:
                if value := await tab.answered(read(visible)):
                    return visible, value
            except Error as error:
                if re.search("parsing|not a valid|Unknown engine", error.message):
                    raise UsageError(f"{target!r} is not a valid selector") from None
    return None


async def locate(tab: Tab, target: str, purpose: Purpose) -> Locator:
    limit = tab.timeout
    found = await tab.keep_trying(lambda: _first_match(tab, target, purpose, Locator.count), limit)
    if found:
        return found[0].first
    raise tab.record.abort(
        CheckId.STEPS, f"found nothing to {purpose} by {target!r} in {limit:g} s"
    )


async def texts(tab: Tab, target: str) -> list[str]:
    found = await _first_match(tab, target, "read", Locator.all_inner_texts)
    return found[1] if found else []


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
