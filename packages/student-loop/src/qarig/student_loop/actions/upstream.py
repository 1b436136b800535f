"""The fake model's side of a session: it answers each turn, and holds or breaks replies."""

import itertools
import re
import secrets

from qarig.core import Skip
from qarig.model_fake import Exchange, FakeModel, Gate, Reply, Request
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.chat.scripting import asks_for_a_title

FIRST_WORDS = 5
"""The deltas before a pause or a fault in the middle of a reply."""
_GO_ON = re.compile(r"(?i)cut off|interrupted|left off|truncated|^\W*(please )?continue\W*$")


def _asks_for_the_rest(request: Request, turn: Turn) -> bool:
    """A request for a title or for suggestions holds the reply too, but with another task."""
    is_same_task = any(request.system == first.system for first in turn.requests[:1])
    if not (is_same_task and turn.opening in request.prompt):
        return False
    return request.messages[-1].role == "assistant" or _GO_ON.search(request.text) is not None


class Upstream:
    """Without a model, as at a URL, it only names the turns."""

    def __init__(self, model: FakeModel | None) -> None:
        self.model = model
        self.prefix = "".join(secrets.choice("bcdfghjklmnprstvw") for _ in range(5))
        """In every marker of this session."""
        self._numbers = itertools.count(1)
        self._turns: list[Turn] = []
        self._gates: list[Gate] = []
        self._rule = model and model.rule(self._answer, contains=f"q{self.prefix}")

    def require_model(self) -> None:
        if not self.model:
            raise Skip("it needs the fake model behind the app; start the app with --start")

    def new_turn(self) -> Turn:
        return self.expect(Turn(f"{self.prefix}{next(self._numbers):03}"))

    def expect(self, turn: Turn) -> Turn:
        self._turns.append(turn)
        return turn

    def hold(self, turn: Turn, *, midway: bool) -> Gate:
        """Hold the reply after its first words, or else before its first byte."""
        assert self.model
        self._gates.append(gate := self.model.gate(turn.opening))
        turn.manner |= {"gate": gate.name, "after": FIRST_WORDS if midway else None}
        return gate

    def exchanges(self, turn: Turn) -> list[Exchange]:
        journal = self.model.journal if self.model else []
        return [x for x in journal if any(x.request is request for request in turn.requests)]

    def is_over(self, turn: Turn) -> bool:
        exchanges = self.exchanges(turn)
        return bool(exchanges) and all(exchange.finished for exchange in exchanges)

    def release(self) -> None:
        for gate in self._gates:
            gate.release()

    def close(self) -> None:
        self.release()
        if self._rule:
            self._rule.remove()

    def _answer(self, request: Request) -> Reply:
        """A prompt has the earlier turns too, so it asks for the newest one that it names."""
        named = [turn for turn in self._turns if turn.tag in request.prompt]
        if not named:
            return Reply()
        turn = named[-1]
        if "fault" in turn.manner and _asks_for_the_rest(request, turn):
            return Reply(text=f" {turn.closing}")
        if turn.whole or turn.opening in request.prompt or asks_for_a_title(request):
            return Reply() if request.output_schema else Reply(text=f"Notes {named[0].title}")
        turn.requests.append(request)
        return Reply.model_validate({"text": turn.answer} | turn.manner)
