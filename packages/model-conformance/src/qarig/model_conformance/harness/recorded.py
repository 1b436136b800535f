"""What came of one request, and whether a check can rely on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qarig.core import Finding, Inconclusive, Skip
from qarig.model_conformance.protocol.parser import ResponseParser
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

    def evidence(self, at: int | None = None) -> dict[str, object]:
        """The event at `at`, or else the last, with its neighbours."""
        events = self.parsed.events
        marked = len(events) - 1 if at is None else at
        first = max(0, marked - (2 if at is not None else 5))
        shown = {"events": events[first : marked + 3], "marked": None if at is None else at - first}
        return {"scenario": self.scenario, "status": self.status, "stream": shown}

    def finding(self, summary: str, **evidence: object) -> Finding:
        return Finding(summary, **self.evidence(), **evidence)

    def require_usable(self, *aspects: Aspect) -> None:
        """Stop if a rule reports what is wrong here, or if the server was only busy."""
        parsed = self.parsed
        if violation := parsed.invalidated("status", *aspects):
            raise Inconclusive(f"not judged: see {parsed.dialect}.{violation.rule}")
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
