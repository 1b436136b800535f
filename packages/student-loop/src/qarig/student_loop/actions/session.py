"""One user in one chat app, with a model of what the page and the prompt should hold."""

import contextlib
import time
from collections.abc import Callable, Collection
from typing import NoReturn

from playwright.async_api import ElementHandle, Error

from qarig.core import Skip
from qarig.model_fake import Gate
from qarig.student_loop.actions.oracle import History, in_order_of
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.actions.upstream import Upstream
from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.chat.conversation import Conversation
from qarig.student_loop.chat.find_input import find_input
from qarig.student_loop.chat.reply_text import new_lines
from qarig.student_loop.chat.sending import NotSent
from qarig.student_loop.record import CheckId

PATIENCE = 4.0
"""Seconds that a page may stand still before something that is due counts as missing."""
BRIEF = 1.5
"""The same, for something that a healthy app may well leave out."""
_AFTERMATH = 0.4
"""Seconds in which something that must not happen would have followed its cause."""


class Session:
    """Findings go to `rule`. `habits` are the faults that this app's every prompt has."""

    def __init__(
        self,
        tab: Tab,
        chat: Conversation,
        upstream: Upstream,
        rule: str,
        habits: Collection[str] = (),
    ) -> None:
        self.tab, self.chat, self.upstream, self.rule = tab, chat, upstream, rule
        self.habits, self.history = habits, History()
        self.after = ""
        """The last thing done that was more than asking. What fails next is put down to it."""
        self.idle = tab.last
        """The page just before the last message was sent."""
        self.at_rest = tab.last
        """The page after the last plain turn, with nothing typed."""
        self.at_work: list[str] = []
        """The lines that came while a healthy reply was under way, if one was watched."""
        self.entrance = tab.page.url
        self.open_menu: ElementHandle | None = None
        """The button of the menu that was opened to get to another button."""
        self._shown: dict[Turn, list[str]] = {}
        self._sent_at = self._reloaded_at = 0.0
        self._slowest: float | None = None
        self._reads_all = False

    @property
    def text(self) -> str:
        """The conversation, without the panels, toasts and buttons that may repeat a part of it."""
        lines = self.tab.last.lines
        kept = (x for x in lines if self._reads_all or not (x.side or x.toast or x.kind == "trim"))
        return "\n".join(line.text for line in kept)

    @property
    def busy(self) -> set[str]:
        return self.tab.last.busy - self.idle.busy

    @property
    def is_sending(self) -> bool:
        requests = self.tab.traffic.open.items()
        return any(request.method != "GET" and at >= self._sent_at for request, at in requests)

    @property
    def is_loading(self) -> bool:
        traffic = self.tab.traffic
        return any(traffic.open[request] >= self._reloaded_at for request in traffic.unanswered)

    def shows(self, *markers: str) -> bool:
        return all(marker in self.text for marker in markers)

    def between(self, start: str, end: str) -> str:
        """What the conversation shows between the last such pair of markers, if it has one."""
        before, found, _ = self.text.rpartition(end)
        return before.rpartition(start)[2] if found and start in before else ""

    def whole_markers(self) -> list[str]:
        """Those of this conversation's finished turns, as the page has them."""
        markers = [marker for turn in self.history.turns if turn.whole for marker in turn.markers]
        return in_order_of(self.text, markers)

    def fail(self, what: str, quote: str = "", *, rule: str = "", **evidence: object) -> NoReturn:
        raise self.tab.record.abort(rule or self.rule, what, quote, evidence)

    def fail_afterwards(self, what: str, quote: str = "", **evidence: object) -> NoReturn:
        self.fail(f"{self.after}, {what}" if self.after else what, quote, rule="", **evidence)

    async def wait(self, test: Callable[[], object], patience: float = PATIENCE) -> bool:
        """Until the test passes, or until none of our words have come or gone for a while."""
        since, state = time.monotonic(), None

        def decided(snapshot: PageSnapshot) -> bool:
            nonlocal since, state
            now = (snapshot.text.count(self.upstream.prefix), snapshot.box is None, snapshot.busy)
            if now != state:
                since, state = time.monotonic(), now
            return bool(test()) or time.monotonic() - since > patience * self.tab.stretch

        limit = max(self.tab.settings.reply_timeout, patience) * self.tab.stretch
        await self.tab.until(decided, limit)
        return bool(test())

    async def settle(self) -> None:
        await self.wait(lambda: False, _AFTERMATH)

    async def click(self, element: ElementHandle) -> None:
        """Forced, since on a page that is being written to a button may never count as stable."""
        with contextlib.suppress(Error):
            await element.click(no_wait_after=True, force=True)

    async def takes_line_breaks(self) -> bool:
        box = await self.tab.part("box")
        return bool(box and await box.evaluate("box => box.localName !== 'input'"))

    async def ask(self, turn: Turn | None = None) -> Turn:
        """Send, wait for the whole reply, and judge the page and the prompt."""
        turn = turn or self.upstream.new_turn()
        if self.upstream.model:
            await self.send(turn)
            await self.finish(turn)
        else:
            self.history.turns.append(turn)
            await self.chat.ask(turn.question, None)
            turn.whole = True
        self.at_rest = self.tab.last
        return turn

    async def send(self, turn: Turn) -> None:
        if self.after and not await self.wait(lambda: self._takes_text, self._allowance):
            self._no_reply("the input takes no message")
        try:
            sent = await self.chat.sender.send(turn.question, timeout=self._allowance)
        except NotSent:
            self._no_reply("the message cannot be sent")
        self.begin(turn, sent.before)
        self._sent_at = sent.at

    def begin(self, turn: Turn, before: PageSnapshot | None = None) -> None:
        """Take a turn into the history, however it was started."""
        self.idle, self._sent_at = before or self.idle, time.monotonic()
        markers = [marker for earlier in self.history.turns for marker in earlier.markers]
        self._shown[turn] = in_order_of(self.idle.text, markers)
        self.history.turns.append(turn)

    async def start(self, turn: Turn, *, midway: bool = True) -> Gate:
        """Send, and leave the reply held. Its first words have shown, if the app streams."""
        self.upstream.require_model()
        if self.tab.traffic.posts_forms:
            raise Skip("the app posts a plain form, so nothing can be done during a reply")
        gate = self.upstream.hold(turn, midway=midway)
        await self.send(turn)
        await self.reach_model(turn)
        if midway:
            await self.wait(lambda: self.shows(turn.opening), BRIEF)
        return gate

    async def reach_model(self, turn: Turn) -> None:
        if not await self.wait(lambda: turn.requests, self._allowance):
            self._no_reply("the message does not reach the model")
        self._slowest = max(self._slowest or 0, time.monotonic() - self._sent_at)

    async def finish(self, turn: Turn, *, judge_prompt: bool = True) -> None:
        await self.reach_model(turn)
        self.tab.record.judged[CheckId.MISSING_REPLY] += 1
        if not await self.wait(lambda: turn.closing in self.tab.last.text, self._allowance):
            self._no_reply("the page does not show the whole reply")
        await self.wait(lambda: self.upstream.is_over(turn) and not (self.busy or self.is_sending))
        if self.busy and not await self.wait(lambda: not self.busy, self._allowance):
            self._no_reply(f"the page stays busy once the reply is whole: {min(self.busy)}")
        if not self.tab.record.answered:
            self._reads_all = not self.shows(turn.end, turn.closing)
        turn.whole = self.tab.record.answered = True
        await self.judge_page()
        if judge_prompt and (faults := self.prompt_faults(turn)):
            self.fail_afterwards(faults[0], prompt=transcript(turn))

    def prompt_faults(self, turn: Turn) -> list[str]:
        """Those of the best request, since an app may first ask a router or a classifier."""
        found = (self.history.prompt_faults(r, turn, self._shown[turn]) for r in turn.requests)
        return min(([f for f in faults if f not in self.habits] for faults in found), key=len)

    async def judge_page(self) -> None:
        """A fault must last: many apps draw the new page before they take the old one away."""
        if not await self.wait(lambda: not any(self.history.page_faults(self.text)), BRIEF):
            fault = next(self.history.page_faults(self.text))
            if self.after:
                self.fail_afterwards(fault)
            self.fail(fault, rule=CheckId.DOUBLED_REPLY)

    async def reload(self) -> None:
        """Returns once there is a box. It may be locked by a reply that goes on."""
        await self._let_it_save()
        self._reloaded_at = time.monotonic()
        await self.tab.reload()
        if not await self.wait(lambda: self.tab.last.box, BRIEF):
            await find_input(self.tab)

    async def _let_it_save(self) -> None:
        """Many apps save a moment after the last change, and no person reloads before that."""

        async def is_done() -> bool | None:
            return not await self.tab.measure("hasTimers") or None

        if not await is_done():
            await self.tab.keep_trying(is_done, BRIEF * self.tab.stretch)
            await self.settle()

    @property
    def _takes_text(self) -> bool:
        return bool((box := self.tab.last.box) and box.enabled)

    @property
    def _allowance(self) -> float:
        """An app that has answered before need not be given the time for a cold start."""
        limit = self.tab.settings.reply_timeout
        return limit if self._slowest is None else min(limit, 2 * PATIENCE + 3 * self._slowest)

    def _no_reply(self, what: str) -> NoReturn:
        self.tab.record.lost_reply = True
        errors = [x.text for x in new_lines(self.idle, self.tab.last) if x.kind == "error"]
        if self.after:
            self.fail_afterwards(what, "\n".join(errors))
        self.fail(what, "\n".join(errors), rule=CheckId.MISSING_REPLY)


def transcript(turn: Turn) -> list[str]:
    """The messages of the turn's last request, as evidence."""
    return [
        f"{message.role}: {' '.join(block.text for block in message.blocks)}"
        for request in turn.requests[-1:]
        for message in request.messages
    ]
