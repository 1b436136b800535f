"""Checks on what an endpoint sends, whatever is behind it."""
