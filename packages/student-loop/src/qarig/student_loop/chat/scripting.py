"""Tells the fake model what to answer to one message."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from qarig.model_fake import FakeModel, Reply, Rule

_ENOUGH_TO_KNOW = 24


@dataclass(frozen=True)
class Script:
    answer: str
    rule: Rule
    faulty: bool = False

    @property
    def used(self) -> bool:
        """Whether the app has passed the message on to the model."""
        return bool(self.rule.used)


def cue(message: str) -> str:
    """The start of the message, up to where an app might escape or wrap it."""
    first = message.strip().partition("\n")[0][:_ENOUGH_TO_KNOW]
    for special in "<>&\"'\\":
        first = first.partition(special)[0] or first
    return first


@contextlib.contextmanager
def scripted(model: FakeModel | None, message: str, reply: Reply | None) -> Iterator[Script | None]:
    """The rule lasts for one turn: later prompts hold this message as history."""
    if model is None or reply is None:
        yield None
        return
    rule = model.rule(reply, contains=cue(message), times=None)
    try:
        yield Script(reply.text or "", rule, faulty=bool(reply.fault or reply.error))
    finally:
        rule.remove()
