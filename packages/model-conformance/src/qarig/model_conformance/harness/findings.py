"""Makes findings whose cause does not depend on what a model or a server happened to write."""

import re
from collections.abc import Iterable
from itertools import islice

from qarig.core import Finding, current_sanitizer, evidence
from qarig.core.reports.identity import cause_of

_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1).)*)(?:\1|$)""")
_KEYWORD = re.compile(r"[a-z_./-]{0,30}|[A-Z_]{1,30}")


def stable_finding(summary: str, refusal: str | None = None, /, **details: object) -> Finding:
    """Put the target's text in quotes: the cause keeps it only if it is a keyword like 'stop'.

    `refusal` is why the fake model refused the request that the target made for ours.
    """
    safe = current_sanitizer().redact(summary)
    cause = _QUOTED.sub(lambda text: text[0] if _KEYWORD.fullmatch(text[2]) else "'…'", safe)
    return Finding(with_refusal(summary, refusal), **details).because(cause_of(cause))


def stream_window(events: Iterable[str], at: int | None = None) -> dict[str, object]:
    """The event at `at` with its neighbours, or else the last few, as evidence."""
    # A secret may be split over events, so all are redacted before any is left out.
    safe = current_sanitizer().value(evidence.stream(events), cut=False)["stream"]["events"]
    first = max(0, len(safe) - 6 if at is None else at - 2)
    last, marked = (None, None) if at is None else (at + 3, at - first)
    return evidence.stream(islice(safe, first, last), marked)


def with_refusal(summary: str, refusal: str | None) -> str:
    return (
        f"{summary}; the fake model refused the target's request: {refusal}" if refusal else summary
    )
