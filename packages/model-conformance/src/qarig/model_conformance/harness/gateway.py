"""Both ends of a gateway."""

import secrets
from typing import Any

from qarig.core import Inconclusive, Skip, WaitTimeoutError, wait_for
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.prompts import PLAIN, Prompt
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_fake import Exchange, FakeModel, Reply

TIMEOUT = 5.0
"""Seconds for something to cross the gateway, where its absence is the finding."""
_RECOVERY = 20.0


class GatewayHarness(EndpointHarness):
    """What a check on a gateway is given: a client for one dialect, and the upstream."""

    def __init__(self, upstream: FakeModel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.upstream, self.mark = upstream, ""

    async def prepare(self) -> None:
        self.upstream.configure(forms=())
        self.script_upstream()
        await self.recover()

    def script_upstream(self, *replies: Reply) -> None:
        """The upstream's next replies to this check. The last one repeats, as for a retry."""
        self.mark = f"mark-{secrets.token_hex(4)}"
        for reply in replies:
            self.upstream.rule(reply, times=None if reply is replies[-1] else 1, contains=self.mark)

    async def send(self, name: str, prompt: Prompt = "", **options: Any) -> RecordedResponse:
        """The default prompt is `mark`, which gets the scripted replies."""
        return await super().send(name, prompt or self.mark, **options)

    def arrivals(self) -> list[Exchange]:
        return [e for e in self.upstream.journal if self.mark.encode() in e.body]

    def arrived(self, response: RecordedResponse, *, optional: str | None = None) -> Exchange:
        if not (found := self.arrivals()):
            if optional and 400 <= (response.status or 0) < 500:
                raise Skip(f"the gateway refuses {optional} ({response.error_text})")
            raise response.finding(
                f"the request never reached the upstream ({response.error_text})"
            )
        if found[-1].error and found[-1].status == 400:
            raise response.finding(f"the upstream refused what it was sent: {found[-1].error}")
        return found[-1]

    async def recover(self) -> None:
        """A gateway may shun its upstream for a while after a fault."""

        async def healthy() -> bool:
            return (await self.send("recovery", PLAIN, stream=False)).status == 200

        try:
            await wait_for(healthy, timeout=min(_RECOVERY, self.transport.time_left), interval=0.25)
        except WaitTimeoutError:
            raise Inconclusive("the gateway does not answer a plain request now") from None
