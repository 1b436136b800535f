"""A model that fails or stalls, and what the page must make of it."""

import re
from typing import Any, NamedTuple

from playwright.async_api import ElementHandle

from qarig.core import excerpt
from qarig.core.processes.ports import is_listening
from qarig.student_loop.actions import chats
from qarig.student_loop.actions.interrupting import press_stop
from qarig.student_loop.actions.revising import ask_again
from qarig.student_loop.actions.session import BRIEF, PATIENCE, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.actions.upstream import FIRST_WORDS
from qarig.student_loop.browser.proxy import address_of
from qarig.student_loop.browser.snapshot import INPUT_LOCKED
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.chat.reply_text import new_lines
from qarig.student_loop.chat.text_patterns import words


class Fault(NamedTuple):
    name: str
    manner: dict[str, Any]


ERROR = Fault("an error of the model", {"error": "server", "retry_after": 0.05})
DROP = Fault("a dropped connection to the model", {"fault": "cut", "after": FIRST_WORDS})
EARLY_END = Fault("an early end of the model's stream", {"fault": "truncate", "after": FIRST_WORDS})
_SENTENCE = 3
"""New words from which a text is a notice, whatever it says."""


def _wording(text: str) -> str:
    """Without numbers, as of the seconds that have passed."""
    return re.sub(r"\d+", "", text)


async def watch_a_healthy_reply(session: Session) -> None:
    """What a page says during any reply, such as "Esc to interrupt", tells of no failure."""
    if session.upstream.model and not session.tab.traffic.posts_forms:
        gate = await session.start(turn := session.upstream.new_turn(), midway=False)
        await session.settle()
        session.at_work = [line.text for line in new_lines(session.idle, session.tab.last)]
        gate.release()
        await session.finish(turn)


class Notices:
    """Whether the page has said anything of its own since a message was sent. A toast counts."""

    def __init__(self, session: Session, turn: Turn) -> None:
        self._session, self._before = session, session.idle
        texts = (session.at_rest.text, session.idle.text, turn.question, turn.answer)
        self._known = {*words(" ".join([*texts, *session.at_work]))}
        self._usual = set(map(_wording, session.at_work))
        self._dialogs = len(session.tab.dialogs)
        self.seen: list[str] = []

    def are_shown(self) -> bool:
        tab = self._session.tab
        old = {line.text for line in self._before.lines if line.kind == "trim"}
        lines = [x for x in new_lines(self._before, tab.last) if x.text not in old]
        lines = [line for line in lines if not text_patterns.is_waiting(line.text)]
        lines = [line for line in lines if _wording(line.text) not in self._usual]
        bad = [x.text for x in lines if x.kind == "error" or text_patterns.tells_of_trouble(x.text)]
        plain = [x.text for x in lines if x.kind == "text" and not x.side]
        new = [text for text in plain if self._new_words(text)]
        sentence = new if len(self._new_words(" ".join(new))) >= _SENTENCE else []
        self.seen = self.seen or bad or tab.dialogs[self._dialogs :] or sentence
        return bool(self.seen)

    def _new_words(self, text: str) -> set[str]:
        return {word for word in words(text) if word.isalpha()} - self._known


async def unlocking_button(session: Session) -> ElementHandle | None:
    """Some apps lock the input after a failure, until the user presses Retry."""
    return await session.tab.part("retry") if session.busy == {INPUT_LOCKED} else None


async def _require_the_app(session: Session) -> None:
    address = address_of(session.entrance)
    assert address
    if not await is_listening(address[1], host=address[0]):
        session.fail_afterwards("the app's server is down")


async def meet_a_fault(session: Session, fault: Fault) -> str:
    """Says what was taken for a notice, so that a pass can be checked."""
    session.upstream.require_model()
    turn = session.upstream.new_turn()
    turn.manner |= fault.manner
    await session.send(turn)
    notices = Notices(session, turn)
    await session.reach_model(turn)
    session.after, asked = f"after {fault.name}", 0

    def is_handled() -> bool:
        """The app may also have got the whole reply after all."""
        return notices.are_shown() or session.shows(turn.closing)

    # An SDK tries again by itself, and the page may be silent until it has given up.
    while asked < min(len(turn.requests), 10) and not is_handled():
        asked = len(turn.requests)
        await session.wait(is_handled, PATIENCE + BRIEF * session.is_sending)
    is_free = await session.wait(lambda: not session.busy)
    # An app that is still trying is rightly busy, so the model recovers for its next attempt.
    if not is_free and len(turn.requests) > 1 and session.busy != {INPUT_LOCKED}:
        turn.manner = {}
        is_free = await session.wait(lambda: not session.busy, session.tab.settings.reply_timeout)
    await session.settle()
    await _require_the_app(session)
    retry = await unlocking_button(session)
    if not (is_free or retry):
        session.fail_afterwards("the page stays busy", ", ".join(sorted(session.busy)))
    if not is_handled():
        session.fail_afterwards("the page says nothing")
    if retry:
        await ask_again(session, turn, retry)
    if notices.seen:
        return f"the page tells the user [untrusted: {excerpt(' '.join(notices.seen), 200)}]"
    return "the app gets the whole reply after all"


async def meet_an_empty_reply(session: Session) -> None:
    """The page need not say anything, since nothing has failed."""
    turn = session.upstream.new_turn()
    turn.manner |= {"fault": "empty"}
    await session.send(turn)
    await session.reach_model(turn)
    turn.manner, session.after = {}, "after an empty reply"  # the app may ask again
    await session.wait(lambda: session.upstream.is_over(turn) and not session.is_sending)
    await session.settle()
    is_free = await session.wait(lambda: not session.busy)
    await _require_the_app(session)
    if retry := await unlocking_button(session):
        await ask_again(session, turn, retry)
    elif not is_free:
        session.fail_afterwards("the page stays busy", ", ".join(sorted(session.busy)))


async def _shows_that_it_waits(session: Session, motion: int) -> bool:
    tab, before = session.tab, session.idle

    def says_so() -> bool:
        texts = [text_patterns.bare(line.text) for line in new_lines(before, tab.last)]
        dots = any(text_patterns.is_waiting(x) or (x and not words(x)) for x in texts)
        return bool(session.busy) or tab.last.spinners > before.spinners or dots

    if await session.wait(says_so, BRIEF) or await tab.measure("motion") > motion:
        return True
    # A send button is often disabled just because the input is empty.
    if box := await tab.part("box"):
        await box.fill("Still there?")
    await session.settle()
    return await session.chat.sender.is_locked() or await session.wait(says_so, BRIEF)


async def meet_a_stall(session: Session) -> str:
    """Says what freed the page. The model stays silent all the while."""
    motion = await session.tab.measure("motion")
    await session.start(session.upstream.new_turn(), midway=False)
    if not await _shows_that_it_waits(session, motion):
        session.fail("while the model stalls, nothing on the page shows that it is busy")
    if await press_stop(session) and await session.wait(lambda: not session.busy):
        session.after = "after Stop during a stall"
        return "Stop frees the page"
    await session.reload()
    session.after = "after a reload during a stall"
    await chats.find_again(session)
    if session.busy and not await press_stop(session):
        await session.wait(lambda: not session.busy)
    return "a reload frees the page"
