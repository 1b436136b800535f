"""What came of one request, and whether a check can rely on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qarig.core import Finding, Inconclusive, Skip, evidence
from qarig.model_conformance.protocol.parser import ResponseParser, Violation
from qarig.model_conformance.protocol.rules import Aspect

BUSY = (429, 503, 529)


@dataclass
class RecordedResponse:
    """One request and all that came of it."""

    scenario: str
    parsed: ResponseParser
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    transport_error: str | None = None
    """Why the response is not whole."""
    unreachable: bool = False
    overdue: bool = False
    slow: bool = False
    """It ran out of time while content was still coming."""
    kept_connection: object = None
    """Its connection, if the response let the client keep that for the next request."""

    @property
    def ok(self) -> bool:
        return self.status == 200 and not self.transport_error and not self.parsed.error

    @property
    def error_text(self) -> str:
        message = (self.parsed.error or {}).get("message") or "".join(self.parsed.events[-1:])
        return self.transport_error or f"{self.status}: {' '.join(str(message).split()):.200}"

    def finding(self, summary: str, at: int | None = None, **more: object) -> Finding:
        """It shows the event at `at`, or else the last, with its neighbours."""
        events = self.parsed.events
        first = max(0, len(events) - 6 if at is None else at - 2)
        last, marked = (None, None) if at is None else (at + 3, at - first)
        shown = evidence.stream(events[first:last], marked)
        return Finding(summary, scenario=self.scenario, status=self.status, **shown, **more)

    def finding_for(self, violation: Violation) -> Finding:
        return self.finding(violation.message, violation.event)

    def require_usable(self, *aspects: Aspect) -> None:
        """Stop if a rule reports what is wrong here, or if the server was only busy."""
        parsed = self.parsed
        if violation := parsed.invalidated("status", *aspects):
            rule = f"{parsed.dialect}.{violation.rule}"
            raise Inconclusive.blocked_by(rule, self.finding_for(violation))
        if self.transport_error:
            raise Inconclusive(f"{self.transport_error}; for a slow model, raise --timeout")
        if self.status in BUSY:
            raise Inconclusive(f"the server stayed busy ({self.status})")

    def require_reply(self, *aspects: Aspect, optional: str | None = None) -> ResponseParser:
        """The reply to a valid request, which may be refused only if its feature is `optional`."""
        self.require_usable(*aspects)
        assert self.status
        if optional and (400 <= self.status < 500 or self.status == 501):
            raise Skip(f"the target refuses {optional} ({self.error_text})")
        if self.status != 200:
            hint = f"; to decline {optional}, answer with a 400" if optional else ""
            raise self.finding(f"a valid request got {self.error_text}{hint}")
        if self.parsed.error:
            raise Inconclusive("the stream reported an error, so there is no reply to judge")
        return self.parsed

    def prerequisite_reply(self, *aspects: Aspect) -> ResponseParser:
        """A reply that another check answers for, so nothing about it is a finding here."""
        self.require_usable(*aspects)
        if not self.ok:
            raise Inconclusive(f"the request that this builds on failed ({self.error_text})")
        return self.parsed
