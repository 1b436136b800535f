"""Agent servers that do not do their job. This file is also their driver."""

import contextlib
import functools
import shlex
import sys
import uuid
from pathlib import Path

from qarig.kernel_testing import Driver, Item

SERVER = str(Path(__file__).with_name("kernel_server.py"))


class ChatDriver(Driver):
    stores = ()

    async def user(self, at, name):
        return name

    async def conversation(self, at, user, model_url):
        return uuid.uuid4().hex

    async def post(self, at, user, conversation, text):
        return self.posted(await self.request("POST", f"{at}/{user}/{conversation}", json=text))

    async def history(self, at, user, conversation):
        end = Item("terminal", state="finished")
        turns = await self.json("GET", f"{at}/{user}/{conversation}")
        return [item for q, a in turns for item in (Item("user", q), Item("assistant", a), end)]


def settings(good, then):
    return {
        "start": shlex.join([sys.executable, "-S", SERVER, str(good), then]),
        "driver": f"{__file__}:ChatDriver",
        "replicas": 1,
        "timeout": 1,
        "only": ["basics.reply", "basics.history-order", "tenants.read"],
    }


def target(good, then, **changes):
    return functools.partial(contextlib.nullcontext, settings(good, then) | changes)


TARGETS = {
    "dead": target(0, "dies", start="exit 1"),
    "hangs": target(0, "hangs"),
    "refuses": target(0, "refuses"),
    "answers once": target(1, "refuses"),
    "dies half-way": target(9, "dies"),
}
