"""The one module of the platform that a plugin may import. No plugin has to."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

__all__ = ["SDK_VERSION", "HostError", "Options", "PluginHost", "Runtime"]

SDK_VERSION = "1.0.0"


class HostError(Exception):
    """A host method failed. `status` is set when `code` is `http_status`."""

    def __init__(self, message: str, *, code: str = "failed", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class PluginHost(Protocol):
    """The host's methods, all async, by name."""

    @property
    def correlation_id(self) -> str | None:
        """The id of the request that is being handled."""

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]: ...


class Runtime(NamedTuple):
    config_snapshot: Mapping[str, Any]
    """The declared config keys that had a value when the worker started."""
    installation_id: str
    descriptor: Mapping[str, Any]
    """`key`, `root`, `entry`, `entryFile` and `manifest`."""


class Migration(NamedTuple):
    """What a migration's `migrate` is given. It changes `storage` and `config` in place."""

    storage: Path
    config: dict[str, Any]
    """The values that are set for the keys of either version, without defaults."""
    from_version: str
    to_version: str
    host: PluginHost


class Options(NamedTuple):
    """What `create_plugin` is given."""

    manifest: Mapping[str, Any]
    host: PluginHost
    runtime: Runtime
    normalize_error: Callable[[object], str]
    """One line of text for any error."""
    now: Callable[[], datetime]
    """The host's time, in UTC. Tests can move it."""
