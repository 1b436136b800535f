import asyncio
import itertools
import os
from contextlib import nullcontext

from qarig.agent_testing.builtin import Agent


def _breaking(good_turns, then):
    turns = itertools.count()

    class Broken(Agent):
        async def __call__(self, text):
            return await (super().__call__(text) if next(turns) < good_turns else then())

    return Broken


async def _refuse():
    raise PermissionError


async def _hang():
    await asyncio.Event().wait()


async def _die():
    os._exit(1)


dead, hangs, refuses = _breaking(0, _die), _breaking(0, _hang), _breaking(0, _refuse)
answers_once, dies = _breaking(1, _refuse), _breaking(8, _die)


def _target(name, **more):
    only = ["basics.reply", "replies.*ed", "calls.unknown-tool"]
    return lambda: nullcontext({"agent": f"{__file__}:{name}", "only": only, **more})


TARGETS = {
    "dead": _target("dead"),
    "hangs": _target("hangs", start_timeout=3),
    "refuses": _target("refuses"),
    "answers once": _target("answers_once"),
    "dies half-way": _target("dies"),
}
