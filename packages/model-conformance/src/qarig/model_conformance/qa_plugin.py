"""Offers `qa conformance`, its built-in adapters and its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import Command, hookimpl

if TYPE_CHECKING:
    from qarig.core import Trial

_HERE = "qarig.model_conformance"


@hookimpl
def qa_commands() -> list[Command]:
    text = "Check a model endpoint, gateway or adapter."
    return [Command("conformance", text, f"{_HERE}.cli:command")]


@hookimpl
def qa_suites() -> dict[str, str]:
    return {"conformance": f"{_HERE}.suite:SUITE"}


@hookimpl
def qa_targets(suite: str) -> dict[str, str]:
    apis = ("chat", "responses", "messages", "gemini") if suite == "conformance" else ()
    return {api: f"{_HERE}.drivers.http:{api}_target" for api in apis}


@hookimpl
def qa_trials(suite: str) -> "list[Trial]":
    if suite != "conformance":
        return []
    from qarig.model_conformance.defects.cases import all_cases

    return all_cases()
