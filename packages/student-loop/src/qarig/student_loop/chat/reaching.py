"""Gets to the chat's box, or says why there is none."""

import contextlib
import re
import time

from playwright.async_api import Error

from qarig.student_loop.browser.sight import Sight
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.chat import wording
from qarig.student_loop.record import Oracle, StepFailed

_STILL = 8.0
"""Seconds after which a page that shows something else, and does nothing, has no chat."""
_SETTLED, _RESTLESS = 1.0, 4.0
_LIKELY = 4
_MOST_DOORS = 4


class NoChat(StepFailed):
    """Nothing on the page looks like a chat. That is no fault of the app."""


def is_loading(sight: Sight) -> bool:
    if sight.box:
        return not sight.box.enabled
    waiting = any(wording.is_waiting(line.text) for line in sight.lines)
    return bool(sight.working or sight.spinners or waiting)


def _is_ready(sight: Sight) -> bool:
    return bool(sight.box and sight.box.enabled and not sight.box.covered)


async def reach_box(tab: Tab) -> Sight:
    """Wait for a box that takes text, and open a launcher or close a banner on the way."""
    started = since = time.monotonic()
    seen, doors = None, 0
    while True:
        # A box that barely looks like a chat may be all there is, or the chat may be yet to come.
        if await tab.until(lambda s: _is_ready(s) and s.box and s.box.score > _LIKELY, 0.25):
            return tab.last
        sight, now = tab.last, time.monotonic()
        if seen != (state := (re.sub(r"\d", "", sight.text), sight.controls)):
            seen, since = state, now
        if not tab.is_inside:
            raise tab.record.abort(Oracle.BLOCKED_REQUEST, "the page left the app", sight.url)
        if now - since > _SETTLED or now - started > min(_RESTLESS, tab.patience):
            if doors < _MOST_DOORS and await open_door(tab):
                doors, since = doors + 1, now
                continue
            if _is_ready(sight) or (sight.box and sight.box.enabled and await _can_scroll_to(tab)):
                return sight
        working = sight.empty or is_loading(sight) or tab.traffic.open
        if now - started > tab.patience or (not working and now - since > _STILL):
            raise _without_box(tab, sight)


async def open_door(tab: Tab) -> bool:
    """Press the button, if there is one, that brings the chat out or takes a banner off it."""
    if not (door := await tab.part("door")):
        return False
    with contextlib.suppress(Error):
        await door.evaluate("door => (__qarig.tried ??= new Set()).add(door).size")
        await door.click(timeout=5000)
    return True


async def _can_scroll_to(tab: Tab) -> bool:
    box = await tab.part("box")
    return bool(box and not await box.evaluate("box => __qarig.obstacle(box)"))


def _without_box(tab: Tab, sight: Sight) -> StepFailed:
    limit = f"{tab.patience:g} s"
    if sight.empty:
        return tab.record.abort(Oracle.EMPTY_PAGE, f"the page is still empty after {limit}")
    if sight.box:
        why = "is covered by something else" if sight.box.enabled else f"is disabled after {limit}"
        return tab.record.abort(Oracle.STUCK, f"the input {why}", sight.text[-300:])
    if is_loading(sight):
        what = f"the page is still loading after {limit}"
        return tab.record.abort(Oracle.STUCK, what, sight.text[:300])
    if tab.record.replies:
        return tab.record.abort(Oracle.STEPS, "the chat's input is gone", sight.text[:300])
    login = any(control.startswith("password") for control in sight.controls)
    advice = (
        "The page asks for a password: log in with a journey file, or set browser_state."
        if login
        else 'Give the URL of the chat\'s own page, or set input = "SELECTOR" under [loop.chat] '
        "in qa.toml, or get there with a journey file."
    )
    return NoChat(
        f"found no chat at {sight.url}. {advice}\n"
        f"It saw [untrusted: title {sight.title!r}; text {sight.text[:200]!r}; "
        f"controls: {', '.join(sight.controls[:10]) or 'none'}]"
    )
