"""What came of one request, and whether a check can rely on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from qarig.core import Blocked, Finding, Inconclusive, Skip, evidence
from qarig.core.sanitize import excerpt
from qarig.model_conformance.harness.findings import stable_finding, with_refusal
from qarig.model_conformance.protocol.parser import ResponseParser, Violation
from qarig.model_conformance.protocol.rules import Aspect

if TYPE_CHECKING:
    from qarig.model_fake import Exchange

BUSY = (429, 503, 529)
NOT_ABOUT_THE_REQUEST = (401, 402, 408)


@dataclass
class RecordedResponse:
    """One request and all that came of it."""

    scenario: str
    owner: str
    """The id of the check that reports it if the request fails."""
    parsed: ResponseParser
    sent: Mapping[str, object] = field(default_factory=dict)
    """The request, as evidence."""
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    transport_error: str | None = None
    """Why the response is not whole."""
    unreachable: bool = False
    overdue: bool = False
    kept_connection: object = None
    """Its connection, if the response let the client keep that for the next request."""
    refusal: str | None = None
    """Why the fake model refused the request that a gateway made for this one."""
    generated: Sequence[str] = ()
    """The markers of a generated request."""
    upstream: Sequence["Exchange"] = ()
    """What a gateway sent for a generated request."""

    @property
    def ok(self) -> bool:
        return self.status == 200 and not self.transport_error and not self.parsed.error

    @property
    def subject(self) -> str:
        simplest = {
            "text": "the simplest request",
            "text (streamed)": "the simplest streamed request",
        }
        return simplest.get(self.scenario, "a valid request")

    @property
    def failed(self) -> bool:
        """It got an error that asking again will not mend."""
        return self.status not in (None, 200, *BUSY)

    @property
    def has_reply(self) -> bool:
        parsed = self.parsed
        return self.ok and bool(parsed.written or parsed.calls or parsed.reasoning_tokens)

    @property
    def message(self) -> str:
        """What the server said about its error, in full."""
        return str((self.parsed.error or {}).get("message") or "".join(self.parsed.events[-1:]))

    @property
    def error_text(self) -> str:
        return self.transport_error or f"{self.status}: {excerpt(self.message)!r}"

    def _evidence(self, at: int | None = None) -> dict[str, object]:
        stream = evidence.stream(self.parsed.events, at)
        return {"scenario": self.scenario, **self.sent, "status": self.status, **stream}

    def finding(self, summary: str, **more: object) -> Finding:
        return stable_finding(summary, self.refusal, **self._evidence(), **more)

    def finding_for(self, violation: Violation, prefix: str = "") -> Finding:
        at = violation.event if violation.event >= 0 else None
        # Why the upstream sent an error says nothing about the error's shape.
        refusal = None if violation.rule == "errors.shape" else self.refusal
        return stable_finding(prefix + violation.message, refusal, **self._evidence(at))

    def blocked(self, summary: str) -> Blocked:
        return Blocked(with_refusal(summary, self.refusal), **self._evidence())

    def require_usable(self, *aspects: Aspect) -> None:
        """Stop if a violation invalidates these aspects, or if the server was only busy."""
        if violation := self.parsed.invalidated("status", *aspects):
            rule = f"{self.parsed.dialect}.{violation.rule}"
            finding = self.finding_for(violation)
            if self.generated:
                finding.summary += f" ({self.scenario})"
            raise Inconclusive.blocked_by(rule, finding)
        if self.transport_error:
            raise self.blocked(self.transport_error)
        if self.status in BUSY:
            raise self.blocked(f"the server stayed busy ({self.status})")

    def require_reply(
        self, *aspects: Aspect, optional: str | None = None, what: str = ""
    ) -> ResponseParser:
        """The reply to a valid request, which may be refused only if its feature is `optional`."""
        self.require_usable(*aspects)
        assert self.status
        # What the upstream refuses, the gateway has translated wrongly.
        optional = None if self.refusal else optional
        if optional and self.status in NOT_ABOUT_THE_REQUEST:
            raise self.blocked(f"the request was not served ({self.error_text})")
        if optional and (400 <= self.status < 500 or self.status == 501):
            raise Skip(f"the target refuses {optional} ({self.error_text})")
        if self.status != 200:
            hint = f"; to decline {optional}, answer with a 400" if optional else ""
            raise self.finding(f"{what or self.subject} got {self.error_text}{hint}")
        if self.parsed.error:
            raise self.blocked(f"the stream reported an error: {excerpt(self.message)!r}")
        return self.parsed

    def prerequisite_reply(self, *aspects: Aspect) -> ResponseParser:
        """A reply that this check only builds on. Its failure is the finding of its `owner`."""
        request = self.parsed.request
        optional = "tools" if request.tools else "stop sequences" if request.stop else None
        try:
            return self.require_reply(*aspects, optional=optional)
        except Finding as finding:
            raise Inconclusive.blocked_by(self.owner, finding) from None
