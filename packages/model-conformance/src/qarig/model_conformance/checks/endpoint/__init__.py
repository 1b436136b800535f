"""Checks on what an endpoint sends, whatever is behind it."""

from qarig.model_conformance.checks.endpoint import (
    connections,
    errors,
    pairs,
    requests,
    text,
    tools,
)

SCENARIOS = [*text.checks, *errors.checks, *tools.checks, *pairs.checks, *connections.checks]
"""The checks whose responses the rules judge, in their order: the cheap and basic come first."""
SENDERS = [*SCENARIOS, *requests.checks]
"""All that send requests to an endpoint. Each dialect runs them one at a time."""
