"""Offers the tutor as the loop's built-in target, with its trials."""

from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import Trial


@hookimpl
def qa_targets(suite: str) -> dict[str, str] | None:
    """The loop's target is a function that gives a start command."""
    return {"reference": "qarig.reference.tutor.serving:command"} if suite == "loop" else None


@hookimpl
def qa_trials(suite: str) -> "list[Trial] | None":
    if suite != "loop":
        return None
    from qarig.reference.tutor.defects.cases import trials

    return trials()
