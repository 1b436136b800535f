"""Tells the reply from everything else that changed on the page. No I/O.

The page is compared with how it was before sending, by text, because many apps draw the whole
conversation anew. From what is new, the user's own message and the trim around it are taken away.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from qarig.student_loop.browser.snapshot import Line, PageSnapshot
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.chat.text_patterns import bare, letters, words

_DIGITS = re.compile(r"(?<![a-z\d])\d+")
"""Not those of a marker: a long page may drop an old reply just as one of the same shape comes."""
_LOOK_AHEAD = 60


@dataclass(frozen=True)
class Shown:
    """What has appeared since a message was sent."""

    lines: tuple[str, ...] = ()
    """The reply."""
    errors: tuple[str, ...] = ()
    echoed: bool = False
    """The message itself is in the conversation."""
    hollow: bool = False
    """There is a place for a reply, with nothing in it."""
    waiting: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def _shape(text: str) -> str:
    """A clock or a counter that moved is not new text."""
    return _DIGITS.sub("#", text)


def new_lines(before: PageSnapshot, now: PageSnapshot) -> list[Line]:
    same = {(line.id, line.text) for line in before.lines}
    kept = {(line.id, line.text) for line in now.lines} & same
    left = [line for line in before.lines if (line.id, line.text) not in kept]
    fresh = [line for line in now.lines if (line.id, line.text) not in kept]
    exact, changed = Counter(line.text for line in left), []
    for line in fresh:
        exact[line.text] -= 1
        if exact[line.text] < 0:
            changed.append(line)
    shapes = Counter(_shape(text) for text in (+exact).elements() if len(text) < 60)
    new = []
    for line in changed:
        shapes[_shape(line.text)] -= 1
        if shapes[_shape(line.text)] < 0:
            new.append(line)
    return new


def counters(last: Shown, now: Shown) -> set[str]:
    """The shapes of the lines in which a number has changed. One that grew may be streamed."""
    old, new = set(last.lines), set(now.lines)
    gone = {_shape(text): text for text in old - new}
    came = {_shape(text): text for text in new - old}
    return {shape for shape, text in came.items() if not text.startswith(gone.get(shape, ""))}


def _stands_alone(line: Line, others: Sequence[Line], now: PageSnapshot) -> bool:
    own = set(line.path) - set(now.box.path if now.box else line.path[:1])
    return all(own.isdisjoint(other.path) for other in others if other is not line)


def _follow(said: list[str], position: int, shown: list[str]) -> tuple[int, int]:
    """How many of the shown words go on with the message, and where in it they end."""
    matched = 0
    for word in shown:
        if word in (ahead := said[position : position + _LOOK_AHEAD]):
            matched, position = matched + 1, position + ahead.index(word) + 1
    return matched, position


def _echo(lines: Sequence[Line], message: str) -> list[Line]:
    """The lines that show the message once. A second copy is the reply of a bot that echoes."""
    said = words(message)
    opening = "".join(words(message.strip().partition("\n")[0])[:3])
    starts = [
        index
        for index, line in enumerate(lines)
        if line.role != "reply" and line.kind != "trim" and opening in letters(line.text)
    ]
    copies = []
    for start, limit in zip(starts, [*starts[1:], len(lines)], strict=False):
        position, end, total = 0, start, 0
        for index in range(start, limit):
            line = lines[index]
            if position >= len(said) or (index > start and line.role != lines[start].role):
                break
            shown = words(bare(line.text))
            matched, reached = _follow(said, position, shown)
            if matched and matched >= 0.6 * len(shown):
                position, end, total = reached, index + 1, total + matched
        extra = not letters(bare(lines[start].text)).startswith(opening)
        if total and not (extra and lines[start].role == "assistant"):
            # A title in a sidebar is shorter than the message, and a bot's echo comes later.
            whole = position >= 0.9 * len(said)
            first = lines[start]
            copies.append((first.side, first.role != "user", not whole, start, end))
    *_, start, end = min(copies, default=(0, 0))
    return list(lines[start:end])


def _in_transcript(
    lines: Sequence[Line], echo: Line, before: PageSnapshot, now: PageSnapshot
) -> list[Line]:
    """The lines in the largest block that holds the message but not the input box.

    Where the messages are siblings of the box, that block is the message alone. Then the reply is
    in the blocks that have appeared beside it.
    """
    around_box = set(now.box.path) if now.box else set(echo.path[:1])
    depth = next((i for i, block in enumerate(echo.path) if block not in around_box), None)
    if depth is None:
        return [line for line in lines if line.path == echo.path]
    old = {block for line in before.lines for block in line.path}
    holder, parents = echo.path[depth], echo.path[:depth]

    def is_sibling(line: Line) -> bool:
        fresh = len(line.path) > depth and line.path[depth] not in old | around_box
        return fresh and line.path[:depth] == parents and not line.side

    inside = [line for line in lines if holder in line.path]
    siblings = [line for line in lines if holder not in line.path and is_sibling(line)]
    return inside if holder in old else siblings or inside


def _with_the_models_words(prose: Sequence[Line], new: Sequence[Line], answer: str) -> list[Line]:
    """A line of the answer is part of the reply, whatever its markup suggests."""
    said = letters(answer)

    def is_said(line: Line) -> bool:
        shown = letters(bare(line.text))
        return not line.side and len(shown) > 1 and not shown.isdecimal() and shown in said

    shown = {letters(bare(line.text)) for line in prose}
    return [x for x in new if x in prose or (is_said(x) and letters(bare(x.text)) not in shown)]


def _redrawn(before: PageSnapshot, now: PageSnapshot, earlier: Sequence[str]) -> list[Line]:
    """An app that shows only the last turns may put the same reply in the place of an old one."""
    same = {(line.id, line.text) for line in before.lines}
    shapes = {_shape(text) for text in earlier}
    return [
        line
        for line in now.lines
        if (line.id, line.text) not in same and _shape(bare(line.text)) in shapes
    ][-1:]


def read_reply(
    before: PageSnapshot,
    now: PageSnapshot,
    message: str,
    earlier: Sequence[str] = (),
    answer: str | None = None,
    counting: Collection[str] = (),
) -> Shown:
    """`earlier` holds the lines of the replies so far, and `answer` what the model said.

    `counting` has the `counters` seen since sending, for a clock that was not there before.
    """
    new = new_lines(before, now)
    echo = _echo(new, message)
    # By identity: a bot that echoes may write an equal line into the same text node.
    own = set(map(id, echo))
    rest = [line for line in new if id(line) not in own and line.role != "user"]
    quoted = letters(message)
    errors = [
        line
        for line in rest
        if (
            line.kind == "error"
            or (line.kind == "text" and text_patterns.is_failure(bare(line.text)))
            or (line.toast and text_patterns.tells_of_trouble(line.text))
        )
        and letters(bare(line.text)) not in quoted
        and not text_patterns.is_waiting(line.text)
    ]
    waiting = [line for line in rest if text_patterns.is_waiting(bare(line.text))]
    counted = (line for line in rest if _shape(bare(line.text)) in counting)
    clocks = [line for line in counted if _stands_alone(line, new, now)]
    taken = {*errors, *waiting, *clocks}
    prose = [line for line in rest if line.kind != "trim" and line not in taken]
    if echo:
        prose = _below(prose, echo[0], now, new, earlier)
    hollow = now.bubbles > before.bubbles
    if any(line.role == "reply" for line in now.lines):
        prose = [line for line in prose if line.role == "reply"]
    elif echo:
        prose = _in_transcript(prose, echo[0], before, now) or _elsewhere(prose, before, earlier)
    prose = [line for line in prose if not line.side] or prose
    if answer:
        prose = _with_the_models_words(prose, rest, answer)
        errors = [line for line in errors if line not in prose]
    spoken = [text for line in prose if not text_patterns.says_nothing(text := bare(line.text))]
    # A greeting shows what the bot is called.
    known = set() if earlier else {line.text for line in before.lines if len(line.text) < 20}
    if all(text_patterns.is_name(text) or text in known for text in spoken):
        spoken = []
    if not spoken and not errors and earlier and _dropped_a_turn(before, now, echo):
        spoken = [bare(line.text) for line in _redrawn(before, now, earlier)]
    return Shown(
        lines=tuple(spoken),
        errors=tuple(line.text for line in errors),
        echoed=bool(echo),
        hollow=(hollow or any(line.path != echo[0].path for line in prose if echo)) and not waiting,
        waiting=any(line.text.endswith(("…", "...")) for line in waiting),
    )


def _below(
    lines: Sequence[Line],
    echo: Line,
    now: PageSnapshot,
    new: Sequence[Line],
    earlier: Sequence[str],
) -> list[Line]:
    """Where older replies stand above the message, nothing above it is the reply to it."""
    above = set(now.lines[: now.lines.index(echo)])
    downwards = any(bare(line.text) in earlier for line in above - set(new))
    return [line for line in lines if not (downwards and line in above)]


def _elsewhere(lines: Sequence[Line], before: PageSnapshot, earlier: Sequence[str]) -> list[Line]:
    """Outside the conversation, a few words are a status, and text that took turns is a ticker."""
    taken = {line.path for line in before.lines if bare(line.text) not in earlier}
    sure = [x for x in lines if x.role or (len(words(x.text)) > 3 and x.path not in taken)]
    holders = {line.path[:-1] for line in sure if len(line.path) > 2}
    return [x for x in lines if x in sure or (x.path[:-1] in holders and x.path not in taken)]


def _dropped_a_turn(before: PageSnapshot, now: PageSnapshot, echo: Sequence[Line]) -> bool:
    return not echo or any(len(words(line.text)) > 3 for line in new_lines(now, before))


def is_doubled(lines: Sequence[str]) -> bool:
    """The whole reply twice or more, in one bubble or in several, or each of its words twice."""
    counts = Counter(map(letters, lines))
    whole, spoken = letters("".join(lines)), words(" ".join(lines))
    repeated = sum(len(text) * count for text, count in counts.items() if count > 1)
    period = (whole + whole).find(whole, 1)
    stutters = len(spoken) >= 8 and spoken[::2] == spoken[1::2]
    return bool(whole) and (
        repeated >= 0.8 * len(whole) or 8 <= period == len(whole) / 2 or stutters
    )


def missing_from(text: str, answer: str) -> list[str]:
    """The model's lines that the text lacks. Lines of markup may be drawn in any way."""
    shown = letters(text)
    plain = [line for line in answer.splitlines() if not re.search(r"<|```|\]\(|^\s*\d+\.", line)]
    return [line for line in plain if letters(line) not in shown]
