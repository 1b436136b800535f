"""Pairwise scenarios with injected faults."""
