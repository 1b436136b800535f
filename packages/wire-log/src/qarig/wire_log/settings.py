"""The `[wire]` section of the config."""

from qarig.core import Section
from qarig.wire_log.drivers.base import Factory


class WireSettings(Section):
    store: str | Factory | None = None
    """`module:attribute` of a factory that takes a folder and returns a store. Called again with
    that folder, it must reopen the same logs. Unset: the built-in stores."""
