"""Both ends of a gateway, for one check in one dialect."""

import secrets
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from qarig.core import Check, Checks, Inconclusive, Observed, Skip, WaitTimeoutError, wait_for
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.discovery import Endpoint
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_fake import Exchange, FakeModel, Reply

TIMEOUT = 5.0
"""Seconds for something to cross the gateway, where its absence is the finding."""
_RECOVERY = 20.0
UNLIMITED = 24 * 3600.0

CHECKS = Checks["GatewayHarness"]()
ONLY_IN = {"gateway.thinking": ("responses", "messages", "gemini")}


@dataclass
class GatewayHarness:
    endpoint: EndpointHarness
    upstream: FakeModel
    mark: str = field(default_factory=lambda: f"mark-{secrets.token_hex(4)}")

    def script_upstream(self, *replies: Reply) -> None:
        """The upstream's next replies to this check. The last one repeats, as for a retry."""
        self.mark = f"mark-{secrets.token_hex(4)}"
        for reply in replies:
            self.upstream.rule(reply, times=None if reply is replies[-1] else 1, contains=self.mark)

    async def send(self, name: str, prompt: Any = None, **options: Any) -> RecordedResponse:
        how = {"until": options.pop("until")} if "until" in options else {}
        return await self.endpoint.send(
            name, self.endpoint.request(prompt or self.mark, **options), **how
        )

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
            return (await self.send("recovery", prompts.PLAIN, stream=False)).status == 200

        try:
            await wait_for(
                healthy, timeout=min(_RECOVERY, self.endpoint.transport.time_left), interval=0.25
            )
        except WaitTimeoutError:
            raise Inconclusive("the gateway does not answer a plain request now") from None


def _bound(dialect: str, play: Callable[[GatewayHarness], Awaitable[Observed | None]]) -> Any:
    async def check(endpoint: Endpoint) -> Observed | None:
        assert endpoint.upstream
        endpoint.upstream.configure(forms=())
        harness = GatewayHarness(endpoint.harness(dialect), endpoint.upstream)
        await harness.recover()
        return await play(harness)

    return check


def bind(dialect: str) -> Iterator[Check[Endpoint]]:
    for check in CHECKS:
        if dialect in ONLY_IN.get(check.id, DIALECTS):
            function = _bound(dialect, check.function)
            yield Check(f"{dialect}.{check.id}", check.level, function, check.doc, UNLIMITED)
