"""How a host app gives plugins further host methods."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

PROJECT = "qarig.plugin_host"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


class Caller(NamedTuple):
    """Who made a host call."""

    plugin: str
    installation_id: str
    correlation_id: str | None
    storage: Path


class HostMethod(NamedTuple):
    function: Callable[..., Any]
    """Sync or async. It gets a `Caller`, then the plugin's arguments, and may raise `HostError`."""
    permission: str | None = None


@_hookspec
def plugin_host_methods() -> Mapping[str, HostMethod] | None:
    """Host methods by name, in snake case. One may replace a built-in method."""
