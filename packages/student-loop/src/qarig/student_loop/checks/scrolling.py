"""Where the page stands while a long reply comes."""

from typing import Any

from qarig.core import Checks, Skip
from qarig.student_loop.actions.session import BRIEF, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.browser.tab import DESKTOP
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_SCREENFULS = 60
"""Paragraphs that fill more than a screen, even without margins."""
_SCREEN = DESKTOP["height"]
_MOST_TURNS = 8
_NUDGE = 100
"""Pixels by which a page may shift without moving the reader."""
_UPPER_PART = 0.6


async def _turn_the_wheel(session: Session, pixels: int) -> None:
    page, box = session.tab.page, await session.tab.part("box")
    if area := box and await box.bounding_box():
        above = area["y"] - 200 if 250 < area["y"] < 1000 else 400
        await page.mouse.move(area["x"] + area["width"] / 2, above)
        await page.mouse.wheel(0, pixels)
    await session.settle()


async def _place(session: Session, word: str) -> Any:
    """Waited for, since many a page draws a reply anew once it is whole."""
    tab = session.tab
    if not (place := await tab.keep_trying(lambda: tab.measure("place", word), BRIEF)):
        raise Skip("the page does not keep a long reply whole while it is scrolled")
    return place


async def _height(session: Session, word: str) -> float:
    return float((await _place(session, word))["y"])


async def _fills_the_screen(session: Session, earlier: Turn, last: Turn) -> bool:
    """A virtual list draws only what is near the screen, so a turn that is gone lies beyond it."""
    await _place(session, last.closing)
    # In one reading, since the page may still be scrolling.
    words = [earlier.closing, last.end, last.closing]
    before, question, end = await session.tab.measure("places", words)
    if not (before and question and end):
        return True
    if question["y"] < before["y"]:
        raise Skip("the newest turn stands at the top")
    return bool(end["y"] - before["y"] >= _SCREEN)


async def _read_to_the_end(session: Session) -> tuple[Turn, Turn]:
    """Gives a long reply that was read, and a long turn to follow it."""
    earlier = await session.ask()
    first = await session.ask(session.upstream.new_turn().lengthen(_SCREENFULS))
    # A page that runs lines together needs more, and one that all fits on has nothing to scroll.
    while not await _fills_the_screen(session, earlier, first):
        if len(session.history.turns) > _MOST_TURNS:
            raise Skip("the conversation never grew longer than the screen")
        first = await session.ask(session.upstream.new_turn().lengthen(_SCREENFULS))
    await _turn_the_wheel(session, 20_000)
    following = session.upstream.new_turn().lengthen(_SCREENFULS)
    following.manner["drip"] = 0.004
    return first, following


@checks.must("scroll.stays")
async def stays(stage: Stage) -> None:
    """Nobody can read an earlier part while a reply is being written."""
    async with stage.session("scroll up in the middle of a reply") as session:
        first, turn = await _read_to_the_end(session)
        gate = await session.start(turn)
        await session.settle()
        bottom = await _height(session, turn.end)
        await _turn_the_wheel(session, -700)
        question = await session.tab.measure("place", turn.end)
        if question and question["y"] < bottom + 2 * _NUDGE:
            raise Skip("the conversation did not scroll under the mouse wheel")
        reading = await _height(session, first.closing)
        gate.release()
        # A virtual list may draw neither the new reply, nor the old one once it has moved away.
        await session.wait(lambda: session.shows(turn.closing) and not session.busy)
        await session.settle()
        place = await session.tab.measure("place", first.closing)
        has_moved = place["y"] < reading - _NUDGE if place else session.shows(turn.closing)
        if has_moved:
            session.fail("a reader who has scrolled up is pulled down by the reply")
        await _turn_the_wheel(session, 20_000)
        await session.finish(turn)


@checks.must("scroll.follows")
async def follows(stage: Stage) -> None:
    """The reply is written below the edge of the screen, and the user takes it for missing."""
    async with stage.session("stay at the bottom during a long reply") as session:
        _, turn = await _read_to_the_end(session)
        await session.ask(turn)

        async def is_seen() -> bool | None:
            """The page may follow the reply's end, or bring its start to the top."""
            if (await _place(session, turn.closing))["in_view"]:
                return True
            return (await _place(session, turn.opening))["screens"] < _UPPER_PART or None

        if not await session.tab.keep_trying(is_seen, BRIEF * session.tab.stretch):
            session.fail("a reader at the bottom does not see the new reply")
