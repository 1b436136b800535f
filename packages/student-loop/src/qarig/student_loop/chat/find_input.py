"""Gets to the chat's box, or says why there is none."""

import contextlib
import re
import time
from itertools import islice

from playwright.async_api import Error

from qarig.core.sanitize import excerpt
from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import Tab, obstacle
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.record import CheckId, StepFailed

_STILL = 8.0
"""Seconds after which a page that shows something else, and does nothing, has no chat."""
_SETTLED, _RESTLESS = 1.0, 4.0
_CLICK = 5.0
_LIKELY = 4
_MOST_LAUNCHERS = 4


class NoChat(StepFailed):
    """Nothing on the page looks like a chat. That is no fault of the app."""


def is_loading(snapshot: PageSnapshot) -> bool:
    if snapshot.box:
        return not snapshot.box.enabled
    waiting = any(text_patterns.is_waiting(line.text) for line in snapshot.lines)
    return bool(snapshot.working or snapshot.spinners or waiting)


def _is_ready(snapshot: PageSnapshot) -> bool:
    return bool(snapshot.box and snapshot.box.enabled and not snapshot.box.covered)


async def find_input(tab: Tab) -> PageSnapshot:
    """Wait for a box that takes text, and open a launcher or close a banner on the way."""
    started = since = time.monotonic()
    seen, launchers = None, 0
    while True:
        # A box that barely looks like a chat may be all there is, or the chat may be yet to come.
        if await tab.until(lambda s: _is_ready(s) and s.box and s.box.score > _LIKELY, 0.25):
            return tab.last
        snapshot, now = tab.last, time.monotonic()
        if seen != (state := (re.sub(r"\d", "", snapshot.text), snapshot.controls)):
            seen, since = state, now
        if not tab.is_inside:
            raise tab.record.abort(CheckId.BLOCKED_REQUEST, "the page left the app", snapshot.url)
        if now - since > _SETTLED * tab.stretch or now - started > min(
            _RESTLESS * tab.stretch, tab.timeout
        ):
            if launchers < _MOST_LAUNCHERS and await open_launcher(tab):
                launchers, since = launchers + 1, now
                continue
            if _is_ready(snapshot) or (
                snapshot.box and snapshot.box.enabled and await _can_scroll_to(tab)
            ):
                return snapshot
        working = snapshot.empty or is_loading(snapshot) or tab.traffic.open
        # A chat that is known to be here is waited for, also on a loaded machine.
        is_still = not (working or tab.had_box) and now - since > _STILL * tab.stretch
        if is_still or now - started > tab.timeout * (tab.stretch if tab.had_box else 1):
            raise _without_box(tab, snapshot)


async def open_launcher(tab: Tab) -> bool:
    """Press the button, if there is one, that brings the chat out or takes a banner off it."""
    if not (launcher := await tab.part("launcher")):
        return False
    with contextlib.suppress(Error):
        await launcher.evaluate("launcher => (__qarig.tried ??= new Set()).add(launcher).size")
        await launcher.click(timeout=_CLICK * tab.stretch * 1000)
    return True


async def _can_scroll_to(tab: Tab) -> bool:
    box = await tab.part("box")
    return bool(box and not await obstacle(box))


def _without_box(tab: Tab, snapshot: PageSnapshot) -> StepFailed:
    limit = f"{tab.timeout:g} s"
    if snapshot.empty:
        return tab.record.abort(CheckId.EMPTY_PAGE, f"the page is still empty after {limit}")
    if snapshot.box:
        why = (
            "is covered by something else" if snapshot.box.enabled else f"is disabled after {limit}"
        )
        return tab.record.abort(CheckId.STUCK, f"the input {why}", snapshot.text)
    if is_loading(snapshot):
        what = f"the page is still loading after {limit}"
        return tab.record.abort(CheckId.STUCK, what, snapshot.text)
    if tab.had_box:
        return tab.record.abort(CheckId.STEPS, "the chat's input is gone", snapshot.text)
    login = any(control.startswith("password") for control in snapshot.controls)
    advice = (
        "The page asks for a password: log in with a journey file, or set browser_state."
        if login
        else 'Give the URL of the chat\'s own page, or set input = "SELECTOR" under [loop.chat] '
        "in qa.toml, or get there with a journey file."
    )
    return NoChat(
        f"found no chat at {snapshot.url}. {advice}\n"
        f"It saw [untrusted: title {snapshot.title!r}; text {excerpt(snapshot.text)!r}; "
        f"controls: {', '.join(islice(snapshot.controls, 10)) or 'none'}]"
    )
