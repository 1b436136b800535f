import asyncio
from contextlib import nullcontext
from functools import partial

from qarig.tool_offload import MemoryBus
from qarig.tool_offload.drivers.reference import BuiltInDriver, in_memory


async def _refuse():
    raise ConnectionRefusedError


async def _hang():
    await asyncio.Event().wait()


def _breaking(good_calls, then):
    class Driver(BuiltInDriver):
        left = good_calls

        async def call(self, *arguments):
            self.left -= 1
            if self.left < 0:
                await then()
            async for item in super().call(*arguments):
                yield item

    return partial(in_memory, kind=Driver)


class _DeafBus(MemoryBus):
    async def push(self, entries):
        return None


def dead(deadline):
    raise ConnectionRefusedError


hangs, refuses = _breaking(0, _hang), _breaking(0, _refuse)
answers_once, dies = _breaking(1, _refuse), _breaking(3, _hang)
deaf_bus = partial(nullcontext, _DeafBus())


def _target(name, key="target", only="basics"):
    return lambda: nullcontext({key: f"{__file__}:{name}", "timeout": 0.3, "only": [only]})


TARGETS = {
    "dead": _target("dead"),
    "hangs": _target("hangs"),
    "refuses": _target("refuses"),
    "answers once": _target("answers_once"),
    "dies half-way": _target("dies"),
    "bus: refuses": _target("deaf_bus", "bus", only="bus.publish"),
}
