"""Runs what the suites declare."""
