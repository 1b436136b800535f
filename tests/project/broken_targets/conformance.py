"""Broken endpoints, gateways and adapters. As a script, this is such a gateway."""

import asyncio
import os
import shlex
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from anyio.from_thread import start_blocking_portal

from qarig.core import free_port
from qarig.model_conformance import ProviderError
from qarig.model_conformance.defects.edits import fail
from qarig.model_conformance.defects.relay import Relay
from qarig.model_conformance.drivers.http import http_target

# How many requests for a reply are served, and what happens to the rest.
FAULTS = {
    "dead": (0, "die"),
    "hangs": (0, "hang"),
    "refuses": (0, "refuse"),
    "answers once": (1, "refuse"),
    "dies half-way": (4, "die"),
}
QUICK = {"api": ["chat"], "model": "fake-1", "timeout": 0.5}
# In each mode, the first of these would pass if the target only got that far.
ENDPOINT = {"only": ["chat.text.reply", "chat.text.system"], **QUICK}
GATEWAY = {"only": ["chat.text.reply", "chat.gateway.request-text"], **QUICK}
PROVIDER = {"only": ["provider.text", "provider.system", "provider.tool-*"], "timeout": 0.5}


class Broken(Relay):
    def __init__(self, upstream, fault):
        super().__init__(upstream, after=self.refuse if FAULTS[fault][1] == "refuse" else None)
        self.left, self.then = FAULTS[fault]

    def refuse(self, exchange):
        if self.left < 0:
            fail(exchange, 429)
            exchange.reply_headers["retry-after"] = "0"

    async def serve(self, exchange, client):
        self.left -= exchange.method == "POST"
        if self.left < 0 and self.then != "refuse":
            # The upstream sees the request, so that only the reply is missing.
            async for _ in self.fetch(exchange):
                pass
            if self.then == "hang":
                await asyncio.Event().wait()
            raise ConnectionResetError
        await super().serve(exchange, client)


@contextmanager
def endpoint(fault):
    from qarig.model_fake import FakeModel

    if fault == "dead":
        yield {"url": f"http://127.0.0.1:{free_port()}", **ENDPOINT}
        return
    with (
        FakeModel() as fake,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Broken(fake.url, fault).listen()) as url,
    ):
        yield {"url": url, **ENDPOINT}


def gateway(fault):
    start = shlex.join([sys.executable, __file__, fault])
    return nullcontext({"start": start, "ready": "port", **GATEWAY})


class BrokenAdapter:
    def __init__(self, healthy, fault):
        self.healthy, self.list_models = healthy, healthy.list_models
        self.left, self.then = FAULTS[fault]

    async def stream(self, request):
        self.left -= 1
        async for event in self.healthy.stream(request):
            if self.left >= 0:
                yield event
            elif self.then == "hang":
                await asyncio.Event().wait()
            else:
                raise ProviderError("network" if self.then == "die" else "rate_limited", "no")


def make_adapter(fault, upstream):
    healthy = http_target("chat", upstream)
    return replace(healthy, provider=BrokenAdapter(healthy.provider, fault))


def attribute(fault):
    return fault.replace(" ", "_").replace("-", "_")


globals().update({attribute(fault): partial(make_adapter, fault) for fault in FAULTS})


def provider(fault):
    return nullcontext({"provider": f"{__file__}:{attribute(fault)}", **PROVIDER})


TARGETS = {
    f"{mode.__name__}: {fault}": partial(mode, fault)
    for mode in (endpoint, gateway, provider)
    for fault in FAULTS
}


async def main():
    relay = Broken(os.environ["ANTHROPIC_BASE_URL"], sys.argv[1])
    async with relay.listen(int(os.environ["PORT"])):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
