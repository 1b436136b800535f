"""Checks on an adapter that implements the provider contract."""
