"""What people do while a reply is on its way: stop it, leave it, or send again."""

from qarig.core import Skip
from qarig.student_loop.actions import chats
from qarig.student_loop.actions.oracle import are_interleaved
from qarig.student_loop.actions.session import BRIEF, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.browser.snapshot import STOP_SHOWS
from qarig.student_loop.record import CheckId

NO_STOP = "found no stop button during a reply; stop under [loop.chat] names one"
_TAIL, _DRIP = 50, 0.03
_OPENING = 40
"""The characters of a system prompt that tell its task. Later ones may hold the time."""


async def press_stop(session: Session) -> bool:
    await session.wait(lambda: STOP_SHOWS in session.tab.last.busy, BRIEF)
    if button := await session.tab.part("stop"):
        await session.click(button)
    return button is not None


def _long_turn(session: Session) -> Turn:
    """Many apps notice a stop only at the model's next word, so plenty of words must follow."""
    turn = session.upstream.new_turn().lengthen(_TAIL)
    turn.manner["drip"] = _DRIP * session.tab.stretch
    return turn


async def _hangs_up(session: Session, turn: Turn) -> bool:
    upstream = session.upstream
    await session.wait(lambda: upstream.is_over(turn), BRIEF)
    upstream.release()
    await session.wait(lambda: upstream.is_over(turn), session.tab.settings.reply_timeout)
    await session.settle()
    # The app may also ask about the draft that Stop has put back, with a shorter prompt of its own.
    task = max(turn.requests, key=lambda request: len(request.prompt)).system[:_OPENING]
    return all(x.hung_up for x in upstream.exchanges(turn) if x.request.system[:_OPENING] == task)


def _fail_to_hang_up(session: Session, rule: str) -> None:
    session.fail("after Stop, the app reads the model's reply to its end", rule=rule)


async def stop_midway(session: Session) -> None:
    await session.start(turn := _long_turn(session))
    if not await press_stop(session):
        raise Skip(NO_STOP)
    session.after = "after Stop"
    if not await _hangs_up(session, turn):
        _fail_to_hang_up(session, session.rule)
    if session.shows(turn.closing):
        session.fail_afterwards("the reply goes on to its end")


async def stop_before_the_first_word(session: Session) -> None:
    gate = await session.start(turn := _long_turn(session), midway=False)
    if not await press_stop(session):
        gate.release()
        await session.wait(lambda: STOP_SHOWS in session.busy or session.shows(turn.closing))
        if STOP_SHOWS in session.busy:
            session.fail("Stop cannot be pressed until the first word has come")
        raise Skip(NO_STOP)
    session.after = "after Stop before the first word"
    if not await session.wait(lambda: not session.busy):
        session.fail_afterwards("the page stays busy", ", ".join(sorted(session.busy)))
    hung_up = await _hangs_up(session, turn)
    if session.shows(turn.opening):
        session.fail_afterwards("the reply still appears")
    if not hung_up:
        _fail_to_hang_up(session, CheckId.HANG_UP if session.rule.startswith("stop.") else "")


async def switch_midway(session: Session, to: list[Turn] | None = None) -> bool:
    """Leave for a new chat, or for an earlier one. False if the app does not let one leave."""
    await chats.require_new_chat_button(session)
    gate = await session.start(turn := session.upstream.new_turn())
    left = await (chats.open_from_list(session, to) if to else chats.new_chat(session))
    gate.release()
    await session.wait(lambda: session.upstream.is_over(turn))
    if left:
        session.after = "after leaving a conversation in the middle of a reply"
    await session.wait(lambda: not session.busy)
    await session.settle()
    await session.judge_page()
    return left


async def send_again(session: Session) -> str:
    """Says what the app does with the second message."""
    upstream = session.upstream
    gate = await session.start(first := upstream.new_turn())
    second = upstream.new_turn()
    session.after = "after a second message during a reply"
    if not await session.chat.sender.try_once(second.question):
        gate.release()
        await session.finish(first)
        return "the app takes no second message during a reply"
    first.overlaps = second.overlaps = True
    session.begin(second)
    if await session.wait(lambda: second.requests, BRIEF):
        await session.wait(lambda: session.shows(second.closing), BRIEF)
    gate.release()
    await session.wait(lambda: upstream.is_over(first))
    if not await session.wait(lambda: second.requests):
        if not (session.shows(second.end) or second.end in session.tab.last.fields):
            session.fail_afterwards("that message is neither answered nor kept")
        return "the app turns a second message down during a reply"
    await session.finish(second, judge_prompt=False)
    await session.settle()
    if are_interleaved(session.text, first, second):
        session.fail_afterwards("the two replies are mixed")
    if not session.shows(second.opening, second.closing):
        session.fail_afterwards("one reply overwrites the other")
    await session.judge_page()
    return "the app answers both messages apart"
