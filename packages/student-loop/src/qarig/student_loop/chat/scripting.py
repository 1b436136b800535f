"""Tells the fake model what to answer to one message."""

import asyncio
import contextlib
import itertools
import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass

from qarig.model_fake import Exchange, FakeModel, Gate, Reply, Rule

_ENOUGH_TO_KNOW = 24
_PIECES_BEFORE_PAUSE = 6
_LONGEST_PAUSE = 1.5


@dataclass(frozen=True)
class Script:
    answer: str
    rule: Rule
    model: FakeModel
    before: Exchange | None
    """The last request that the model had seen when this turn began."""
    faulty: bool = False
    optional: bool = False
    """The app may turn this message down by itself, as a content filter does."""
    pause: Gate | None = None
    """Where a slow reply waits until its first words have been seen."""

    @property
    def used(self) -> bool:
        """Whether the app has passed the message on to the model."""
        return bool(self.rule.used)

    @property
    def bypassed(self) -> bool:
        """The app uses the model, and has got no answer from it during this turn."""
        journal = self.model.journal
        new = itertools.takewhile(lambda exchange: exchange is not self.before, reversed(journal))
        return bool(journal) and not (self.optional or self.used) and all(x.error for x in new)


def cue(message: str) -> str:
    """The start of the message, up to where an app might escape or wrap it."""
    first = message.strip().partition("\n")[0][:_ENOUGH_TO_KNOW]
    for special in "<>&\"'\\":
        first = first.partition(special)[0] or first
    return first


@contextlib.contextmanager
def scripted(
    model: FakeModel | None,
    message: str,
    reply: Reply | None,
    *,
    optional: bool = False,
    stretch: float = 1.0,
) -> Iterator[Script | None]:
    """The rule lasts for one turn: later prompts hold this message as history."""
    if model is None or reply is None:
        yield None
        return
    faulty, pause = bool(reply.fault or reply.error), None
    with contextlib.ExitStack() as stack:
        if reply.drip and not (faulty or reply.gate):
            pause = model.gate(secrets.token_hex(8))
            reply = reply.model_copy(update={"gate": pause.name, "after": _PIECES_BEFORE_PAUSE})
            stack.callback(pause.release)
            stack.callback(asyncio.create_task(_limit(pause, _LONGEST_PAUSE * stretch)).cancel)
        before = next(reversed(model.journal), None)
        rule = model.rule(reply, contains=cue(message), times=None)
        stack.callback(rule.remove)
        yield Script(reply.text or "", rule, model, before, faulty, optional, pause)


async def _limit(pause: Gate, seconds: float) -> None:
    """An app that does not stream shows nothing while the model is paused, and may not answer."""
    await pause.arrived(timeout=math.inf)
    asyncio.get_running_loop().call_later(seconds, pause.release)
