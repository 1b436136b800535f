"""Checks that send each feature of a request once, and prove that its content arrived."""

from functools import partial

from qarig.core import Check, Observed
from qarig.model_conformance.checks.features import CHECKS, EXTENSIONS, judge_of
from qarig.model_conformance.grammar.feature import Group
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.protocol.dialects import DIALECTS

_MEDIA = "{} that is dropped makes the model answer about nothing, and a 5xx for it is retried."
_DOCS: dict[Group, str] = {
    "turns": "A conversation whose turns are refused or dropped, in any spelling, has no memory.",
    "system": "An app whose system or developer text is refused or dropped loses its instructions.",
    "tools": "A tool that is refused, or loses a part of its schema, is never called correctly.",
    "results": "An agent cannot go on if its earlier calls or results are refused or dropped.",
    "image": _MEDIA.format("An image"),
    "pdf": _MEDIA.format("A PDF"),
    "text-document": _MEDIA.format("A text document"),
    "options": "Clients send these standard options with every request, so a refusal fails all.",
    "extensions": "A client whose own extension is refused or dropped fails, or loses a feature.",
}


async def _check(group: Group, harness: EndpointHarness) -> Observed:
    judge, check = judge_of(harness), CHECKS[group][0]
    own = (f for f in judge.features if f.group == group or (f.sent_by and check == EXTENSIONS))
    if check == CHECKS["options"][0]:
        # A 5xx is a failure also where a refusal would be only a warning.
        own = (f for f in judge.features if f.group in ("options", "extensions"))
    return await judge.check(check, own)


checks = [
    Check(
        f"{dialect}.{CHECKS[group][0]}",
        "should" if group == "extensions" else "must",
        partial(_check, group),
        doc,
        None,
        variant=dialect,
    )
    for group, doc in _DOCS.items()
    for dialect in DIALECTS
]
