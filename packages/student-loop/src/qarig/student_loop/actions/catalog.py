"""The actions by name, as a journey file and the monkey use them."""

from collections.abc import Awaitable, Callable
from functools import partial

from qarig.core import Skip
from qarig.student_loop.actions import chats, composing, faults, interrupting, reloading, revising
from qarig.student_loop.actions.session import Session


def _require_a_turn(session: Session) -> None:
    if not session.whole_markers():
        raise Skip("the conversation has no whole turn yet")


async def _new_chat(session: Session) -> None:
    _require_a_turn(session)
    if await chats.new_chat(session):
        session.after = "in a new chat"


async def _earlier_chat(session: Session) -> None:
    earlier = next((chat for chat in session.history.others if chat[0].whole), None)
    if not (earlier and await chats.open_from_list(session, earlier)):
        raise Skip("no earlier chat is in a list")
    session.after = "back in an earlier chat"
    markers = [marker for turn in earlier if turn.whole for marker in turn.markers]
    if not await session.wait(lambda: session.shows(*markers)):
        session.fail_afterwards("a turn is gone")
    await session.judge_page()


async def _reload_midway(session: Session) -> None:
    _require_a_turn(session)
    await reloading.reload_midway(session)


async def _switch_midway(session: Session) -> None:
    _require_a_turn(session)
    await interrupting.switch_midway(session)


ACTIONS: dict[str, Callable[[Session], Awaitable[object]]] = {
    "ask": Session.ask,
    "reload": reloading.reload,
    "new-chat": _new_chat,
    "earlier-chat": _earlier_chat,
    "regenerate": revising.regenerate,
    "edit": revising.edit,
    "stop": interrupting.stop_midway,
    "stop-early": interrupting.stop_before_the_first_word,
    "send-again": interrupting.send_again,
    "switch-midway": _switch_midway,
    "reload-midway": _reload_midway,
    "failed-send": composing.send_in_vain,
    "model-error": partial(faults.meet_a_fault, fault=faults.ERROR),
    "model-drop": partial(faults.meet_a_fault, fault=faults.DROP),
    "model-early-end": partial(faults.meet_a_fault, fault=faults.EARLY_END),
}


async def perform(session: Session, name: str) -> None:
    """An action that does not apply raises `Skip`, and leaves no reply under way."""
    session.tab.record.judged[session.rule] += 1
    try:
        await ACTIONS[name](session)
    except Skip:
        session.upstream.release()
        if (turns := session.history.turns) and turns[-1].requests and not turns[-1].whole:
            await session.wait(lambda: session.upstream.is_over(turns[-1]) and not session.busy)
        raise
    finally:
        session.upstream.release()
