"""Planted defects and healthy oddities, for `qa selftest conformance`."""
