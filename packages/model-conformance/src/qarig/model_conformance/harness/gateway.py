"""Both ends of a gateway."""

import re
import secrets
import time
from collections.abc import Awaitable
from itertools import takewhile
from typing import Any

from qarig.core import Inconclusive, Skip, WaitTimeoutError
from qarig.core.reports.identity import cause_of
from qarig.core.sanitize import excerpt
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.prompts import UNKNOWN_MODEL, Prompt
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_fake import Exchange, FakeModel, Gate, Reply, Rule

_CROSSING = 5.0
_RECOVERY = 20.0


def _reason(refusal: str) -> str:
    return cause_of(re.sub(r"(?:call|toolu)_\w+", "ID", refusal))


def _is_for(exchange: Exchange, response: RecordedResponse) -> bool:
    """Dialects run side by side, so the upstream may have refused another's request meanwhile."""
    if exchange.error and exchange.error in response.message:
        return True
    request = response.parsed.request
    if (request.model == UNKNOWN_MODEL) != (UNKNOWN_MODEL in exchange.request.model):
        return False
    texts = [getattr(block, "text", "") for m in request.messages for block in m.content]
    return not response.ok and any(t and t.encode() in exchange.body for t in texts if t.isascii())


class GatewayHarness(EndpointHarness):
    """What a check on a gateway is given: a client for one dialect, and the upstream."""

    def __init__(self, upstream: FakeModel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.upstream, self.mark = upstream, ""
        self.crossing_timeout = _CROSSING
        """Seconds for something to cross the gateway, where its absence is the finding."""
        self._stalled = False
        self._rules: list[Rule] = []

    async def prepare(self, check_id: str) -> None:
        await super().prepare(check_id)
        self.upstream.configure(forms=())
        self.script_upstream()
        await self.recover()

    def script_upstream(self, *replies: Reply) -> None:
        """The upstream's next replies to this check. The last one repeats, as for a retry."""
        self.mark = f"mark-{secrets.token_hex(4)}"
        for rule in self._rules:
            rule.remove()
        self._rules = [
            self.upstream.rule(reply, times=None if reply is replies[-1] else 1, contains=self.mark)
            for reply in replies
        ]

    async def send(self, name: str, prompt: Prompt = "", **options: Any) -> RecordedResponse:
        """The default prompt is `mark`, which gets the scripted replies."""
        return await super().send(name, prompt or self.mark, **options)

    async def _exchange(self, response: RecordedResponse, *arguments: Any, **options: Any) -> None:
        before = next(reversed(self.upstream.journal), None)
        await super()._exchange(response, *arguments, **options)
        own = list(takewhile(lambda e: e is not before, reversed(self.upstream.journal)))[::-1]
        if response.generated:
            words = [word.encode() for word in response.generated]
            response.upstream = own = [e for e in own if any(word in e.body for word in words)]
        elif not self.mark:  # A gateway check runs alone, so all that arrived is its own.
            own = [e for e in own if e.refused and _is_for(e, response)]
        if own and own[-1].refused:
            response.refusal = f"{own[-1].status} {excerpt(own[-1].error or '', 400)!r}"

    def _cause_of(self, response: RecordedResponse) -> RecordedResponse | None:
        """Also a scenario whose request the upstream refused for the same reason."""
        if response.refusal:
            reason = _reason(response.refusal)
            for earlier in self.responses:
                valid = ".errors." not in earlier.owner
                same = earlier.refusal and _reason(earlier.refusal) == reason
                if valid and same and earlier.failed and earlier.owner != response.owner:
                    return earlier
        return super()._cause_of(response)

    async def signature_of(self, thinking: str) -> str:
        """The upstream takes back only thinking that it signed."""
        mark = f"sign-{secrets.token_hex(4)}"
        self.upstream.rule(Reply(thinking=thinking, text="Done."), contains=mark)
        response = await self.send("a signature", mark, stream=False, generated=[mark])
        if not response.upstream or not (answer := response.upstream[-1].answer):
            raise Inconclusive("no signature could be had from the upstream")
        return answer.blocks[0].signature

    def _count_stall(self, response: RecordedResponse) -> None:
        # A gateway check may provoke a stall. `recover` then finds out whether it lasts.
        if self.mark:
            self._stalled = True
        else:
            super()._count_stall(response)

    def arrivals(self) -> list[Exchange]:
        return [e for e in self.upstream.journal if self.mark.encode() in e.body]

    def arrived(self, response: RecordedResponse, *, optional: str | None = None) -> Exchange:
        """What the gateway sent upstream for this response."""
        if not (found := self.arrivals()):
            if not response.status or response.status == 429:
                response.require_usable()
            said = response.error_text
            if optional and 400 <= (response.status or 0) < 500:
                raise Skip(f"the gateway refuses {optional} ({said})")
            raise response.finding(f"the request never reached the upstream ({said})")
        if found[-1].refused:
            raise response.finding("a valid request arrived upstream as an invalid one")
        return found[-1]

    async def held_at(self, gate: Gate, sending: Awaitable[RecordedResponse]) -> Exchange:
        # A request that never comes is explained by what the gateway answered instead.
        try:
            return await gate.arrived(timeout=self.transport.timeout)
        except WaitTimeoutError:
            gate.release()
            self.arrived(response := await sending)
            raise response.blocked("the request reached the upstream too late") from None

    async def recover(self) -> None:
        """A gateway may shun its upstream for a while after a fault."""
        stream, self._stalled, started = self._stalled, False, time.monotonic()
        response = await self.send_until_ok("recovery", _RECOVERY, stream=stream)
        if response.overdue:
            self._halt(response, None)
        if response.overdue or response.status != 200:
            self.transport.require_running(self.dialect.name)
            if first := self._known.get("text"):
                first.prerequisite_reply()
            raise response.blocked(f"the gateway fails a plain request now ({response.error_text})")
        # A slow gateway or a loaded machine gets longer.
        slow = min(20 * (time.monotonic() - started), self.transport.timeout)
        self.crossing_timeout = self.settings.timeout or max(_CROSSING, slow)
