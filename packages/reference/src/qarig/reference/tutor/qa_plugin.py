"""Offers the tutor as the loop's built-in target, with its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase


@hookimpl
def qa_targets(suite: str) -> dict[str, str] | None:
    """The loop's target is a function that gives a start command."""
    return {"reference": "qarig.reference.tutor.serving:command"} if suite == "loop" else None


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "loop":
        return None
    from qarig.reference.tutor.defects.cases import CASES

    return CASES
