"""Gets to the chat's box, and sends a message from it."""

import contextlib
import time
from dataclasses import dataclass

from playwright.async_api import ElementHandle, Error

from qarig.student_loop.browser.sight import Sight
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.browser.traffic import route
from qarig.student_loop.chat import wording
from qarig.student_loop.chat.reading import read_reply
from qarig.student_loop.record import Oracle, StepFailed

_STILL = 8.0
"""Seconds after which a page that shows something else, and does nothing, has no chat."""
_DOOR_AFTER = 1.0
_TAKES_EFFECT = 2.0
_MOST_DOORS = 4


class NoChat(StepFailed):
    """Nothing on the page looks like a chat. That is no fault of the app."""


class NotSent(Exception):
    """The app did not take the message."""


@dataclass(frozen=True)
class Sent:
    text: str
    """As the box took it, which may be cut."""
    before: Sight
    at: float
    background: frozenset[str]
    """The routes that were open already, such as a long poll."""


def marker_of(message: str) -> str:
    """A piece of the message that no encoding on its way will change."""
    plain = [word for word in message.replace("[", " ").replace("]", " ").split() if word.isalnum()]
    return next((word for word in plain if word.isascii() and len(word) > 3), "")


def is_loading(sight: Sight) -> bool:
    if sight.box:
        return not sight.box.enabled
    waiting = any(wording.is_waiting(line.text) for line in sight.lines)
    return bool(sight.busy - {"the stop button shows"} or sight.spinners or waiting)


async def reach_box(tab: Tab) -> Sight:
    """Wait for a box that takes text, and open a launcher or close a banner on the way."""
    deadline = time.monotonic() + tab.patience
    seen, since, doors = None, time.monotonic(), 0
    while True:
        # A box that barely looks like a chat may be all there is, or the chat may be yet to come.
        sight = await tab.until(
            lambda s: s.box and s.box.enabled and not s.box.covered and s.box.score > 4, 0.25
        )
        if sight:
            return sight
        sight, now = tab.last, time.monotonic()
        if seen != (sight.text, sight.controls):
            seen, since = (sight.text, sight.controls), now
        if now - since > _DOOR_AFTER or now > deadline:
            if doors < _MOST_DOORS and (door := await tab.part("door")):
                doors, since = doors + 1, now
                with contextlib.suppress(Error):
                    await door.evaluate("door => (__qarig.tried ??= new Set()).add(door).size")
                    await door.click(timeout=5000)
                continue
            if sight.box and sight.box.enabled and not sight.box.covered:
                return sight
        idle = not (sight.empty or is_loading(sight) or tab.traffic.open) and now - since > _STILL
        if idle or now > deadline:
            if sight.box and sight.box.enabled and await _can_scroll_to(tab):
                return sight
            raise _without_box(tab, sight)
        if sight.box and sight.box.covered and await _can_scroll_to(tab):
            continue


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


class Sender:
    """Learns how this app sends, and never sends twice: a way is left only if it did nothing."""

    def __init__(self, tab: Tab) -> None:
        self._tab = tab
        self.way: str | None = None

    async def send(self, message: str, *, patience: float) -> Sent:
        tab = self._tab
        await reach_box(tab)
        chosen = self.way or tab.selectors.send_with or ("button" if tab.selectors.send else None)
        ways = [chosen] if chosen else ["enter", "button", "Control+Enter"]
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            for way in ways:
                if (sent := await self._fill(message)) and await self._try(way, sent):
                    self.way = way
                    return sent
        raise NotSent

    async def _fill(self, message: str) -> Sent | None:
        tab = self._tab
        if not (box := await tab.part("box")):
            await reach_box(tab)
            return None
        try:
            if not self.way:
                await box.evaluate("() => { __qarig.asleep ??= __qarig.disabledButtons() }")
            await box.evaluate("box => { __qarig.used = box }")
            await box.fill(message)
        except Error as error:
            # The app drew a new box while we typed.
            if "not attached" in error.message or "navigat" in error.message:
                return None
            raise
        self._box = box
        before = await tab.look()
        if not (before.box and before.box.value.strip()):
            return None
        background = frozenset(map(route, tab.traffic.open))
        whole = len(wording.letters(before.box.value)) >= len(wording.letters(message))
        return Sent(message if whole else before.box.value, before, time.monotonic(), background)

    async def _press(self, way: str, box: ElementHandle) -> bool:
        if way != "button":
            await box.press("Enter" if way == "enter" else way, no_wait_after=True)
        elif (button := await self._tab.part("send")) and await button.is_enabled():
            await button.click(no_wait_after=True)
        else:
            return False
        return True

    async def _try(self, way: str, sent: Sent) -> bool:
        tab, marker = self._tab, marker_of(sent.text)
        assert sent.before.box
        typed = sent.before.box.value

        def left(sight: Sight) -> bool:
            emptied = not sight.box or wording.letters(sight.box.value) != wording.letters(typed)
            carried = any(at >= sent.at and marker in text for at, text in tab.traffic.sent)
            shown = read_reply(sent.before, sight, sent.text)
            signs = sight.busy - sent.before.busy
            return bool(emptied or carried or signs or shown.echoed or shown.errors)

        try:
            pressed = await self._press(way, self._box)
        except Error as error:
            if "not attached" not in error.message and "navigat" not in error.message:
                raise
            pressed = True
        sight = await tab.look()
        # Where Enter only broke the line, there is nothing to wait for.
        broke_line = sight.box and sight.box.value.count("\n") > typed.count("\n")
        limit = 0.2 if broke_line or not pressed else _TAKES_EFFECT
        return left(sight) or await tab.until(left, limit) is not None
