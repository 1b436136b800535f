"""Checks on what an endpoint sends, whatever is behind it."""

from qarig.model_conformance.checks.endpoint import connections, errors, pairs, text, tools

SCENARIOS = [*text.checks, *errors.checks, *tools.checks, *pairs.checks, *connections.checks]
"""The checks that send requests, in their order: the cheap and the basic come first."""
