"""A first message on each replica. It loads what is lazy, and shows how the model is called."""

import asyncio
import contextlib
import os.path
from collections.abc import Sequence
from typing import Any

from qarig.core import CannotRunError
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.invariants import Message
from qarig.kernel_testing.suite.rig import Rig
from qarig.kernel_testing.suite.survey import fit_to_sharing, fit_to_workers
from qarig.kernel_testing.suite.turn import Turn
from qarig.model_fake import Request

_MOST_CALLS = 8


def main_call(mains: Sequence[Request], others: Sequence[Request]) -> dict[str, Any]:
    """Conditions that fit the calls whose answer became a reply, and as few others as can be."""
    conditions: dict[str, Any] = {}
    for name in ("stream", "model"):
        if len(values := {getattr(request, name) for request in mains}) == 1:
            conditions[name] = value = values.pop()
            others = [request for request in others if getattr(request, name) == value]
    system = os.path.commonprefix([request.system for request in mains])[:200]  # noqa: RUF071
    if any(system not in request.system for request in others):
        conditions["system"] = system
    elif all(request.tools for request in mains) and any(not request.tools for request in others):
        conditions["tool"] = True
    return conditions


async def _first_message(rig: Rig, talk: Dialogue, at: int) -> list[Request]:
    """Each call gets another answer, so the history tells which of them made the reply."""
    answers = [Message(0).answer for _ in range(_MOST_CALLS)]
    turn = Turn(1, at=at)
    turn.rules = [rig.fake.rule(answer, times=1, **turn.when) for answer in answers]
    talk.begin(turn)
    await talk.until(lambda: turn.posted not in (None, "accepted") or talk.state_of(turn), at=at)
    if turn.posted in (None, "accepted") and not await talk.settle(at=at):
        rig.answers = False
    if not any(rule.used for rule in turn.rules):
        seen = "\n  | ".join(["", *talk.evidence()["history"]])
        log = rig.replicas[at].tail() if rig.replicas else ""
        raise CannotRunError(
            f"the fake model saw no request for a message on replica {at + 1}, so the server "
            f"may be calling another model. It must use {rig.fake.url}/v1, which a started one "
            f"gets as OPENAI_BASE_URL. The post: {turn.posted or 'no answer'}.{seen}\n{log}"
        )
    said = " ".join(item.text for item in talk.items if item.kind == "assistant")
    calls = [exchange.request for exchange in rig.fake.journal]
    calls = [request for request in calls if turn.marker in request.prompt]
    pairs = zip(calls, answers, strict=False)
    return [request for request, answer in pairs if answer.split()[0] in said][-1:]


async def warm_up(rig: Rig) -> None:
    async with contextlib.AsyncExitStack() as stack:
        talks = [await stack.enter_async_context(rig.dialogue()) for _ in rig.urls]
        firsts = (_first_message(rig, talk, at) for at, talk in enumerate(talks))
        mains: list[Request] = []
        for result in await asyncio.gather(*firsts, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            mains += result
        others = [e.request for e in rig.fake.journal if all(e.request is not m for m in mains)]
        rig.main_call = main_call(mains, others) if mains else {}
        surveys = [fit_to_sharing(rig, talks[0])]
        if rig.answers and len(rig.run.selected) > 1:
            surveys.append(fit_to_workers(rig))
        await asyncio.gather(*surveys)
