"""One turn after another, and the checks of a reply."""

import contextlib
import time
from collections.abc import Callable

from playwright.async_api import Error

from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.browser.traffic import route
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.chat.reply_end import Listener, Moment
from qarig.student_loop.chat.reply_text import Shown, is_doubled, missing_from
from qarig.student_loop.chat.scripting import Script
from qarig.student_loop.chat.sending import NotSent, Sender
from qarig.student_loop.chat.text_patterns import bare, letters
from qarig.student_loop.record import CheckId, Reply

_BROKEN = (CheckId.SERVER_ERROR, CheckId.CLIENT_ERROR, CheckId.FAILED_REQUEST, CheckId.EXCEPTION)
_DISTINCT = 12
"""Letters from which a line is unlikely to stand twice on a page by chance."""
_MOST_WATCHED = 50
_STOP_GRACE = 3.0
BYPASSED = "the reply did not come from the model"
_NOT_SENT = "neither Enter nor a button sent the message; send under [loop.chat] names one"


def _prose(snapshot: PageSnapshot) -> str:
    """Where replies can be told by a selector, nothing else counts."""
    lines = [line for line in snapshot.lines if line.role == "reply"] or snapshot.lines
    return letters(" ".join(bare(line.text) for line in lines if line.kind == "text"))


class Conversation:
    def __init__(self, tab: Tab) -> None:
        self._tab, self._record = tab, tab.record
        self.sender = Sender(tab)
        self.has_stop = False
        self._constant: set[str] = set()
        self._earlier: list[str] = []
        self._copies: dict[str, int] = {}
        """For a line of each reply, how often it may stand on the page."""

    async def send(self, message: str) -> Listener:
        try:
            return await self._send(message)
        except NotSent:
            raise self._record.abort(CheckId.MISSING_REPLY, _NOT_SENT) from None

    async def _send(self, message: str) -> Listener:
        sent = await self.sender.send(message, timeout=self._tab.settings.step_timeout / 2)
        self.look_for_copies(sent.before)
        return Listener(sent, self._earlier, self._constant)

    async def listen(
        self,
        listener: Listener,
        script: Script | None = None,
        *,
        limit: float | None = None,
        enough: Callable[[Listener], object] = lambda _: False,
    ) -> bool:
        """Until the reply is over or there is `enough` of it. False if the limit came first."""
        tab, sent = self._tab, listener.sent
        problems = sum(self._record.judged[check] for check in _BROKEN)

        def over(snapshot: PageSnapshot) -> bool:
            moment = Moment(
                snapshot,
                time.monotonic(),
                [route(request) for request, at in tab.traffic.open.items() if at >= sent.at],
                script.answer if script and (script.used or script.bypassed) else None,
                sum(self._record.judged[check] for check in _BROKEN) > problems,
                tab.stretch,
            )
            is_over = listener.is_over(moment)
            if script and script.pause and listener.shown.lines:
                script.pause.release()
            return is_over or bool(enough(listener))

        ended = await tab.until(over, limit or tab.settings.reply_timeout)
        self.has_stop |= listener.saw_stop
        return ended is not None

    async def ask(self, message: str, script: Script | None, *, oversized: bool = False) -> Reply:
        try:
            listener = await self._send(message)
        except NotSent:
            if oversized and self._record.replies:
                self._record.skip(f"the app does not take a message of {len(message)} characters")
                return Reply(message, "")
            raise self._record.abort(CheckId.MISSING_REPLY, _NOT_SENT) from None
        ended = await self.listen(listener, script)
        shown = listener.shown
        if oversized and shown.errors and text_patterns.names_a_limit(" ".join(shown.errors)):
            self._record.skip(f"the app refuses a message of {len(message)} characters")
            return self.keep(listener)
        if oversized and not ended and not (script and script.used) and self._is_growing(listener):
            self._record.skip("the reply to the long message was still growing at reply_timeout")
            return self.keep(listener)
        return self.judge(listener, script, ended=ended)

    def _is_growing(self, listener: Listener) -> bool:
        return time.monotonic() - listener.changed_at < self._tab.stretch

    def keep(self, listener: Listener) -> Reply:
        """Put the turn on record without judging it."""
        sent, shown, first = listener.sent, listener.shown, listener.first_text_at
        reply = Reply(
            sent.text,
            shown.text or "\n".join(shown.errors),
            None if first is None else round((first - sent.at) * 1000),
            None if first is None else round((listener.changed_at - sent.at) * 1000),
        )
        self._record.replies.append(reply)
        self._earlier += shown.lines
        # Many bots say the same each time, or quote the user.
        turn, page = letters(sent.text + shown.text), _prose(self._tab.last)
        for text, allowed in self._copies.items():
            if (line := letters(text)) in turn:
                self._copies[text] = max(allowed + 1, page.count(line))
        return reply

    def judge(self, listener: Listener, script: Script | None, *, ended: bool) -> Reply:
        record, shown, reply = self._record, listener.shown, self.keep(listener)
        limit = f"{self._tab.settings.reply_timeout:g} s"
        answer = script.answer if script and script.used else None
        record.judged.update([CheckId.MISSING_REPLY, CheckId.EMPTY_REPLY])
        record.expects_model |= script is not None
        if not shown.lines:
            if shown.errors:
                raise record.abort(
                    CheckId.MISSING_REPLY, "an error came instead of a reply", reply.text
                )
            if listener.busy or shown.waiting:
                why = ", and ".join(sorted(listener.busy)) or "it still says that it is working"
                record.report(CheckId.STUCK, f"after {limit}, {why}")
            elif shown.hollow:
                raise record.abort(CheckId.EMPTY_REPLY, "a reply appeared with nothing in it")
            raise record.abort(
                CheckId.MISSING_REPLY, "no reply came" + f" in {limit}" * (not ended)
            )
        if not ended and (listener.busy or self._is_growing(listener)):
            why = ", and ".join(sorted(listener.busy)) or "its text keeps changing"
            raise record.abort(CheckId.STUCK, f"the reply is not over after {limit}: {why}")
        if answer is not None:
            self._compare(shown.text, answer, shown.errors)
        elif shown.errors and len(letters(shown.text)) < _DISTINCT:
            raise record.abort(
                CheckId.MISSING_REPLY, "an error came instead of a reply", shown.errors[0]
            )
        elif script and script.bypassed:
            record.report(CheckId.GARBLED_REPLY, BYPASSED, shown.text)
        record.answered = True
        self._judge_doubling(shown, answer)
        return reply

    def _judge_doubling(self, shown: Shown, answer: str | None) -> None:
        record = self._record
        record.judged[CheckId.DOUBLED_REPLY] += 1
        opening = letters(answer.partition("\n")[0]) if answer else ""
        repeats = len(opening) >= _DISTINCT and letters(shown.text).count(opening) > 1
        if repeats or is_doubled(shown.lines):
            record.report(CheckId.DOUBLED_REPLY, "the reply is shown twice", shown.text)
        longest = max(shown.lines, key=len)
        line = letters(longest)
        quoted = any(line in letters(turn.question) for turn in record.replies)
        if len(line) >= _DISTINCT and not quoted and len(self._copies) < _MOST_WATCHED:
            self._copies.setdefault(longest, _prose(self._tab.last).count(line))

    def _compare(self, text: str, answer: str, errors: tuple[str, ...]) -> None:
        self._record.judged[CheckId.GARBLED_REPLY] += 1
        if missing := missing_from(text, answer):
            what = f"the page lacks what the model said: {missing[0]!r}"
            self._record.report(CheckId.GARBLED_REPLY, what, "\n".join([text, *errors]))

    def look_for_copies(self, snapshot: PageSnapshot) -> None:
        """A second copy may come late, or after a reload."""
        page = _prose(snapshot) if self._copies else ""
        for text, allowed in self._copies.items():
            if (count := page.count(letters(text))) > allowed:
                self._copies[text] = count
                self._record.report(CheckId.DOUBLED_REPLY, "an earlier reply is shown twice", text)

    async def interrupt(self, message: str, script: Script | None) -> Reply:
        """Press stop once the reply has begun."""
        tab, record = self._tab, self._record
        listener = await self.send(message)
        ended = await self.listen(listener, script, enough=lambda heard: heard.shown.lines)
        stopped = False
        if listener.shown.lines and (button := await tab.part("stop")):
            with contextlib.suppress(Error):
                # On a page that is being written to, the button may never count as stable.
                await button.click(force=True)
                stopped = True
        if not stopped:
            record.skip("no reply lasted long enough to be stopped")
            ended = ended and await self.listen(listener, script)
            return self.judge(listener, script, ended=ended)
        at = time.monotonic()
        record.judged[CheckId.STOP] += 1
        ended = await self.listen(listener)
        reply = self.keep(listener)
        if script and script.used:
            went_on = not missing_from(reply.text, script.answer)
        else:
            went_on = listener.changed_at - at > _STOP_GRACE * tab.stretch and listener.changes > 5
        if went_on:
            record.report(CheckId.STOP, "the reply went on after stop was pressed", reply.text)
        elif not ended and (listener.busy or listener.shown.lines):
            why = ", and ".join(sorted(listener.busy)) or "the reply keeps growing"
            raise record.abort(CheckId.STOP, f"after stop was pressed, {why}")
        record.answered = True
        return reply
