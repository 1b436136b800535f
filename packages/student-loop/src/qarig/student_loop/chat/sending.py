"""Sends a message from the chat's box."""

import time
from dataclasses import dataclass

from playwright.async_api import ElementHandle, Error

from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.browser.traffic import route
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.chat.find_input import find_input
from qarig.student_loop.chat.reply_text import read_reply

_TAKES_EFFECT = 2.0


class NotSent(Exception):
    """The app did not take the message."""


@dataclass(frozen=True)
class Sent:
    text: str
    """As the box took it, which may be cut."""
    before: PageSnapshot
    at: float
    background: frozenset[str]
    """The routes that were open already, such as a long poll."""


def marker_of(message: str) -> str:
    """A piece of the message that no encoding on its way will change."""
    plain = [word for word in message.replace("[", " ").replace("]", " ").split() if word.isalnum()]
    return next((word for word in plain if word.isascii() and len(word) > 3), "")


def _was_replaced(error: Error) -> bool:
    """The app drew a new box, or a new page, under our hands."""
    return "not attached" in error.message or "navigat" in error.message


async def _name(button: ElementHandle) -> str:
    return str(await button.evaluate("button => __qarig.caption(button)"))


class Sender:
    """Learns how this app sends, and never sends twice: a way is left only if it did nothing."""

    def __init__(self, tab: Tab) -> None:
        self._tab = tab
        self.way: str | None = None
        self._button_name: str | None = None

    async def send(self, message: str, *, timeout: float) -> Sent:
        tab = self._tab
        await find_input(tab)
        chosen = self.way or tab.selectors.send_with or ("button" if tab.selectors.send else None)
        ways = [chosen] if chosen else ["enter", "button", "Control+Enter"]
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            for way in ways:
                if not (box := await tab.part("box")):
                    await find_input(tab)
                elif (sent := await self._fill(box, message)) and await self._try(way, box, sent):
                    self.way = way
                    return sent
        raise NotSent

    async def try_once(self, message: str) -> bool:
        """Send in the way that has worked, if the page allows it now."""
        box = await self._tab.part("box")
        if not (self.way and box and await box.evaluate("box => __qarig.enabled(box)")):
            return False
        if not (sent := await self._fill(box, message)):
            return False
        if self.way == "button" and await self.is_locked():
            return False
        return await self._try(self.way, box, sent, strict=True)

    async def press(self, box: ElementHandle) -> None:
        """Do what sends, whatever the box holds."""
        await self._press(self.way or "enter", box)

    async def is_locked(self) -> bool:
        """Whether the send button is disabled, or has given way to another."""
        if not (button := await self._tab.part("send")):
            return self._button_name is not None
        return not await button.is_enabled() or await _name(button) != self._button_name

    async def _fill(self, box: ElementHandle, message: str) -> Sent | None:
        tab = self._tab
        try:
            if not self.way:
                await box.evaluate("() => { __qarig.asleep ??= __qarig.disabledButtons() }")
            await box.evaluate("box => { __qarig.used = box }")
            await box.fill(message)
        except Error as error:
            if _was_replaced(error):
                return None
            raise
        if not self.way and (button := await tab.part("send")):
            self._button_name = await _name(button)
        before = await tab.look()
        if not (before.box and before.box.value.strip()):
            return None
        background = frozenset(map(route, tab.traffic.open))
        whole = len(text_patterns.letters(before.box.value)) >= len(text_patterns.letters(message))
        return Sent(message if whole else before.box.value, before, time.monotonic(), background)

    async def _press(self, way: str, box: ElementHandle) -> bool:
        if way != "button":
            await box.press("Enter" if way == "enter" else way, no_wait_after=True)
        elif (button := await self._tab.part("send")) and await button.is_enabled():
            await button.click(no_wait_after=True)
        else:
            return False
        return True

    async def _try(self, way: str, box: ElementHandle, sent: Sent, *, strict: bool = False) -> bool:
        """With `strict`, the page was busy already, so only the message itself tells."""
        tab, marker = self._tab, marker_of(sent.text)
        assert sent.before.box
        typed = sent.before.box.value

        def left(snapshot: PageSnapshot) -> bool:
            emptied = not snapshot.box or text_patterns.letters(
                snapshot.box.value
            ) != text_patterns.letters(typed)
            carried = any(at >= sent.at and marker in text for at, text in tab.traffic.sent)
            shown = read_reply(sent.before, snapshot, sent.text)
            signs = not strict and snapshot.busy - sent.before.busy
            return bool(emptied or carried or signs or shown.echoed or shown.errors)

        try:
            pressed = await self._press(way, box)
        except Error as error:
            if not _was_replaced(error):
                raise
            pressed = True
        snapshot = await tab.look()
        # Where Enter only broke the line, there is nothing to wait for.
        broke_line = snapshot.box and snapshot.box.value.count("\n") > typed.count("\n")
        limit = 0.2 if broke_line or not pressed else _TAKES_EFFECT / (1 + 2 * strict)
        return left(snapshot) or await tab.until(left, limit * tab.stretch) is not None
