"""What came of one request, and whether a check can rely on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qarig.core import Finding, Inconclusive, Skip
from qarig.model_conformance.wire.reading import Reading
from qarig.model_conformance.wire.rules import Aspect

BUSY = (429, 503, 529)


@dataclass
class Probe:
    """One request and all that came of it."""

    scenario: str
    reading: Reading
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    trouble: str | None = None
    """Why the response is not whole."""
    unreachable: bool = False
    overdue: bool = False
    slow: bool = False
    """It ran out of time while content was still coming."""
    kept_connection: object = None
    """Its connection, if the response let the client keep that for the next request."""

    @property
    def ok(self) -> bool:
        return self.status == 200 and not self.trouble and not self.reading.error

    @property
    def complaint(self) -> str:
        message = (self.reading.error or {}).get("message") or "".join(self.reading.events[-1:])
        return self.trouble or f"{self.status}: {' '.join(str(message).split()):.200}"

    def evidence(self, at: int | None = None) -> dict[str, object]:
        """The event at `at`, or else the last, with its neighbours."""
        events = self.reading.events
        marked = len(events) - 1 if at is None else at
        first = max(0, marked - (2 if at is not None else 5))
        shown = {"events": events[first : marked + 3], "marked": None if at is None else at - first}
        return {"scenario": self.scenario, "status": self.status, "stream": shown}


def blame(probe: Probe, summary: str, **evidence: object) -> Finding:
    return Finding(summary, **probe.evidence(), **evidence)


def trusted(probe: Probe, *aspects: Aspect) -> None:
    """Stop if a rule has already reported what is wrong here, or if the server was only busy."""
    reading = probe.reading
    if violation := reading.spoiled("status", *aspects):
        raise Inconclusive(f"not judged: see {reading.dialect}.{violation.rule}")
    if probe.trouble:
        raise Inconclusive(f"{probe.trouble}; for a slow model, raise --timeout")
    if probe.status in BUSY:
        raise Inconclusive(f"the server stayed busy ({probe.status})")


def answered(probe: Probe, *aspects: Aspect, optional: str | None = None) -> Reading:
    """The reply to a valid request. The server may refuse it only if the feature is `optional`."""
    trusted(probe, *aspects)
    assert probe.status
    if optional and (400 <= probe.status < 500 or probe.status == 501):
        raise Skip(f"the target refuses {optional} ({probe.complaint})")
    if probe.status != 200:
        hint = f"; to decline {optional}, answer with a 400" if optional else ""
        raise blame(probe, f"a valid request got {probe.complaint}{hint}")
    if probe.reading.error:
        raise Inconclusive("the stream reported an error, so there is no reply to judge")
    return probe.reading


def borrowed(probe: Probe, *aspects: Aspect) -> Reading:
    """A reply that another check answers for, so nothing about it is a finding here."""
    trusted(probe, *aspects)
    if not probe.ok:
        raise Inconclusive(f"the request that this builds on failed ({probe.complaint})")
    return probe.reading
