"""A model that thinks before its first byte."""

SLOW_SECONDS = 6
"""Past the five seconds after which httpx gives up, unless it is told otherwise."""
