"""Checks on a gateway whose upstream is the fake model, so that both sides are known."""
