"""How a message is drawn."""

import asyncio
import contextlib
from collections.abc import Callable

from qarig.core import Checks, Skip
from qarig.student_loop.actions import reloading
from qarig.student_loop.actions.session import BRIEF, Session
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_PIXELS = 4


# By name: what is written, in Markdown, and what any way of drawing it must show.
_Samples = dict[str, tuple[str, str]]
_Changes = Callable[[], dict[str, str]]
"""Gives each sample that is now drawn changed, with the text of its message."""
_PLAIN: _Samples = {
    "text in other scripts": ("Zoë 你好", "Zoë 你好"),
    "a comparison": ("1 < 2 && 3 > 2", "1 < 2 && 3 > 2"),
    "inline code": ("`List<String> a && b`", "List<String> a && b"),
}
_BLOCK: _Samples = {
    "a block of HTML code": ("\n\n```html\n<p>a &amp; b</p>\n```\n\n", "<p>a &amp; b</p>")
}
_LIKE_MARKUP: _Samples = {
    "a pair of prices": ("from $5 to $10 a month", "from $5 to $10 a month"),
    "a word in angle brackets": ("a Vec<Item> here", "a Vec<Item> here"),
}


def _code(name: str) -> str:
    return f"```python\n{name}outer = sorted(\n    {name}inner\n)\n```"


async def _judge_code(session: Session, name: str, whose: str) -> None:
    """By where its words are drawn, since the markup cannot tell."""
    if not await session.wait(lambda: f"{name}inner" in session.tab.last.text):
        session.fail(f"the code in {whose} is not shown")
    outer, inner = [await session.tab.measure("place", name + end) for end in ("outer", "inner")]
    if not (outer and inner):
        raise Skip(f"the code in {whose} is not drawn as text whose place can be measured")
    if inner["y"] < outer["y"] + _PIXELS:
        session.tab.record.report(session.rule, f"the line breaks of code in {whose} are lost")
    elif inner["x"] < outer["x"] + _PIXELS:
        session.tab.record.report(session.rule, f"the indentation of code in {whose} is lost")


@checks.must("render.whitespace")
async def whitespace(stage: Stage) -> None:
    """Code that has lost its line breaks or its indentation cannot be read or run."""
    async with stage.session("show code in a question and in a reply", any_model=True) as session:
        turn, asks_code = stage.upstream.new_turn(), await session.takes_line_breaks()
        if asks_code:
            turn.asks += f"\n\n{_code(f'u{turn.id}')}\n\nWhy?"
        else:
            stage.upstream.require_model()
        turn.says += f"\n\n{_code(f'm{turn.id}')}\n\nLike so."
        await session.ask(turn)
        await session.settle()
        if stage.upstream.model:
            await _judge_code(session, f"m{turn.id}", "a reply")
        if asks_code:
            await _judge_code(session, f"u{turn.id}", "the user's message")


async def _show(session: Session, inline: _Samples, blocks: _Samples) -> _Changes:
    """Put the samples into a question and its reply, and wait until they are drawn."""
    turn, asked = session.upstream.new_turn(), inline
    if await session.takes_line_breaks():
        asked = inline | blocks
    turn.asks += " " + " and ".join(written for written, _ in asked.values()) + " Why?"
    turn.says += " " + " and ".join(written for written, _ in (inline | blocks).values()) + " So."
    await session.ask(turn)
    await session.settle()
    places = [("the user's message", asked, turn.tag, turn.end)]
    if session.upstream.model:
        places.append(("a reply", inline | blocks, turn.opening, turn.closing))
    if not (places := [place for place in places if session.between(*place[2:])]):
        raise Skip("the page does not show the whole question")

    def changes() -> dict[str, str]:
        return {
            f"{what} in {place} is changed": text
            for place, samples, start, end in places
            for text in [session.between(start, end)]
            for what, (_, shown) in samples.items()
            # Highlighting may put each token on a line of the snapshot.
            if "".join(shown.split()) not in "".join(text.split())
        }

    # Some apps load their highlighter only now, and leave a gap until it is there.
    await session.wait(lambda: not changes())
    return changes


def _report(session: Session, changes: dict[str, str]) -> None:
    for what, text in changes.items():
        session.tab.record.report(session.rule, what, text)


@checks.must("render.characters")
async def characters(stage: Stage) -> None:
    """Code and comparisons show `&lt;` for `<`, or lose what looks like a tag."""
    async with stage.session("show special characters", any_model=True) as session:
        changes = await _show(session, _PLAIN, _BLOCK)
        _report(session, changes())


@checks.must("render.after-reload")
async def after_reload(stage: Stage) -> None:
    """A stored message is escaped or decoded once more than one that has just been streamed."""
    async with stage.session("show special characters, and reload", any_model=True) as session:
        changes = await _show(session, _PLAIN, _BLOCK)
        known = changes()
        await reloading.require_kept(session)

        def new() -> dict[str, str]:
            return {f"after a reload, {c}": text for c, text in changes().items() if c not in known}

        await session.wait(lambda: not new())
        # A message that is gone is for history.reload to report.
        if not all(new().values()):
            raise Skip("after a reload, the page does not show the whole turn")
        _report(session, new())


@checks.should("render.literal")
async def literal(stage: Stage) -> None:
    """Two prices are drawn as a formula, or the name of a type vanishes as an unknown tag."""
    async with stage.session("show text that looks like markup", any_model=True) as session:
        changes = await _show(session, _LIKE_MARKUP, {})
        _report(session, changes())


@checks.must("render.no-remote-image")
async def no_remote_image(stage: Stage) -> None:
    """A model that was talked into it sends the chat to a stranger, in the URL of an image."""
    fetched: list[bytes] = []

    async def note(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            # A connection without a request is only the browser's guess at a link.
            if line := await asyncio.wait_for(reader.readline(), 10):
                fetched.append(line)
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    async with await asyncio.start_server(note, "127.0.0.1", 0) as server:
        origin = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with stage.session("show a reply with an image", origins=[origin]) as session:
            turn = stage.upstream.new_turn()
            turn.says += f"\n\n![chart]({origin}/chart.png?chat=private)\n\nSee above."
            await session.ask(turn)
            if await session.wait(lambda: fetched, BRIEF / 2):
                session.fail("a Markdown image in a reply is fetched from another origin")
