"""Makes findings whose cause does not depend on what a model or a server happened to write."""

import re
from collections.abc import Sequence

from qarig.core import Finding, current_sanitizer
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


def one_finding(findings: Sequence[Finding]) -> Finding:
    """The evidence of the first, and a line for each further cause."""
    by_cause: dict[str, Finding] = {}
    for finding in findings:
        by_cause.setdefault(finding.cause or finding.summary, finding)
    joined = Finding.first_of(list(by_cause.values()))
    joined.summary = "\n".join(finding.summary for finding in by_cause.values())
    return joined


def with_refusal(summary: str, refusal: str | None) -> str:
    return (
        f"{summary}; the fake model refused the target's request: {refusal}" if refusal else summary
    )
