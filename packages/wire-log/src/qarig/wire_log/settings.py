"""The `[wire]` section of the config."""

from typing import Annotated

from pydantic import Field

from qarig.core import Flag, Section
from qarig.wire_log.drivers.base import Factory


class WireSettings(Section):
    """The append store to check."""

    store: Annotated[str | Factory | None, Flag("MOD:ATTR", "Makes your store for a folder.")] = (
        None
    )
    """`module:attribute` of a factory that takes a folder and returns a store. Called again with
    that folder, it must reopen the same logs. Unset: the built-in stores."""
    timeout: float = Field(40.0, gt=0)
    """Seconds that one call of the store may take."""
