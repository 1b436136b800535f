"""What the prompt and the page must hold, given the turns so far. No I/O.

Each fault is told in fixed words, which are also its cause in a baseline.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from qarig.model_fake import Request
from qarig.student_loop.actions.turns import Turn

_RECENT = 2
"""The turns that no app may trim or summarize away."""
FOREIGN = "the prompt has a turn of another conversation"


@dataclass
class History:
    """What one user has done."""

    turns: list[Turn] = field(default_factory=list)
    """Those of the conversation that is open."""
    others: list[list[Turn]] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The markers of what was edited or made anew."""

    @property
    def foreign(self) -> list[str]:
        return [marker for chat in self.others for turn in chat for marker in turn.markers]

    def switch(self, chat: list[Turn]) -> None:
        self.others = [other for other in (*self.others, self.turns) if other and other is not chat]
        self.turns = chat

    def prompt_faults(self, request: Request, turn: Turn, shown: Collection[str]) -> Iterator[str]:
        """`shown` has the markers that the page showed when the turn was sent."""
        prompt, earlier = request.prompt, [other for other in self.turns if other is not turn]
        if any(marker in prompt for marker in self.foreign):
            yield FOREIGN
        if any(marker in prompt for marker in self.replaced):
            yield "the prompt still has the turn that was replaced"
        if prompt.count(turn.end) > 1:
            yield "the prompt has the new question twice"
        if any(prompt.count(marker) > 1 for other in earlier for marker in other.markers):
            yield "the prompt has an earlier turn twice"
        recent = [other for other in earlier[-_RECENT:] if other.whole]
        lacking = {m for t in recent for m in t.markers if m in shown and m not in prompt}
        if lacking:
            questions = {other.end for other in recent}
            part = "reply" if not lacking & questions else "turn"
            yield f"the prompt lacks an earlier {part} that the page shows"
        in_order = [m for t in earlier if t.whole and not t.overlaps for m in t.markers]
        # A template in one message may well put the new question before the history.
        if has_roles := sum(message.role != "system" for message in request.messages) > 1:
            in_order.append(turn.end)
        if in_order_of(prompt, in_order) != [marker for marker in in_order if marker in prompt]:
            yield "the prompt has the turns out of order"
        if has_roles and _swaps_roles(request, earlier):
            yield "the prompt gives a turn to the wrong speaker"

    def page_faults(self, text: str) -> Iterator[str]:
        """A chat's first question may also be its title, so that one is not counted."""
        titles = {chat[0].end for chat in (*self.others, self.turns) if chat}
        if any(marker in text for marker in set(self.foreign) - titles):
            yield "the page shows words of another conversation"
        if any(marker in text for marker in self.replaced if marker not in titles):
            yield "the page still shows the turn that was replaced"
        if any(text.count(marker) > 1 for t in self.turns for marker in (t.opening, t.closing)):
            yield "the page shows a reply twice"
        if any(text.count(turn.end) > 1 for turn in self.turns[1:]):
            yield "the page shows a question twice"


def in_order_of(text: str, markers: Sequence[str]) -> list[str]:
    """The markers that the text has, by their last place in it."""
    return sorted((marker for marker in markers if marker in text), key=text.rfind)


def _swaps_roles(request: Request, turns: Sequence[Turn]) -> bool:
    for message in request.messages:
        text = " ".join(block.text for block in message.blocks)
        asks, says = (any(t.markers[part] in text for t in turns) for part in (0, 1))
        if asks != says and message.role == ("assistant" if asks else "user"):
            return True
    return False


def are_interleaved(text: str, first: Turn, second: Turn) -> bool:
    """Whether a part of one turn stands inside the other's reply."""
    for outer, inner in ((first, second), (second, first)):
        start, end = text.find(outer.opening), text.find(outer.closing)
        if 0 <= start < end and any(marker in text[start:end] for marker in inner.markers):
            return True
    return False
