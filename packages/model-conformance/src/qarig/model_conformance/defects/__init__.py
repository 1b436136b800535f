"""Planted defects and healthy targets, for `qa selftest conformance`."""
