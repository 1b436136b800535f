"""Reads the source of plugins and of their platform, without running it."""
