"""Adapters under the provider contract: the checks, four that pass them, and bridges."""
