"""Tells the fake model what to answer to one message."""

import asyncio
import contextlib
import itertools
import math
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from qarig.model_fake import Exchange, FakeModel, Gate, Reply, Request

Form = Callable[[Request, Reply], Reply]
"""Puts a reply into the form that an app asks its model for."""

_ENOUGH_TO_KNOW = 24
_PIECES_BEFORE_PAUSE = 6
_LONGEST_PAUSE = 1.5
_TITLE_TASK = re.compile(
    r"(?i)\b(?:generate|write|create|give|suggest|produce|make|provide|summari[sz]e|return|reply)\b"
    r"[^.\n]{0,60}\btitle\b|\b(?:title|name) (?:for )?(?:this|the) (?:chat|conversation)"
    r"|(?:生成|起|取|拟)[^。\n]{0,20}标题"
)
_LONGEST_TASK = 1500


def asks_for_a_title(request: Request) -> bool:
    """Many apps ask the model to name a chat, with the user's message in that prompt."""
    task = request.system if request.turn == 1 and len(request.system) < _LONGEST_TASK else ""
    return _TITLE_TASK.search(f"{task}\n{request.text}") is not None


@dataclass(frozen=True)
class Script:
    answer: str
    requests: list[Request]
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
        return bool(self.requests)

    @property
    def bypassed(self) -> bool:
        """The app uses the model, and has got no answer from it during this turn."""
        journal = self.model.journal
        new = itertools.takewhile(lambda exchange: exchange is not self.before, reversed(journal))
        return bool(journal) and not (self.optional or self.used) and not any(map(_replied, new))


def _replied(exchange: Exchange) -> bool:
    return not exchange.error and exchange.request.dialect not in ("embeddings", "moderations")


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
    form: Form | None = None,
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
        answer, requests = reply, list[Request]()

        def respond(request: Request) -> Reply:
            if asks_for_a_title(request) and not _TITLE_TASK.search(message):
                return Reply() if request.output_schema else Reply(text="Study notes")
            requests.append(request)
            return form(request, answer) if form else answer

        rule = model.rule(respond, contains=cue(message), times=None)
        stack.callback(rule.remove)
        yield Script(reply.text or "", requests, model, before, faulty, optional, pause)


async def _limit(pause: Gate, seconds: float) -> None:
    """An app that does not stream shows nothing while the model is paused, and may not answer."""
    await pause.arrived(timeout=math.inf)
    asyncio.get_running_loop().call_later(seconds, pause.release)
