"""What can go wrong with a plugin. Every error names it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from qarig.core.errors import QarigError, UsageError


class Problem(NamedTuple):
    """One thing that is wrong with a package. `path` is a place in its manifest."""

    code: str
    path: str
    message: str


class PackageError(UsageError):
    """A manifest or a package folder is refused. `problems` has every reason."""

    def __init__(self, message: str, problems: Sequence[Problem]) -> None:
        super().__init__(message)
        self.problems = tuple(problems)


class RouteError(UsageError):
    """No plugin, operation or task has this name, or several do."""


class PluginError(QarigError):
    """A plugin did not do what it was asked to."""

    exit_status = 1
    code: ClassVar[str] = "plugin"

    def __init__(
        self,
        plugin: str,
        problem: str,
        *,
        correlation_id: str | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(f"plugin {plugin}: {problem}")
        self.plugin = plugin
        self.correlation_id = correlation_id
        self.details = dict(details or {})


class PluginStartError(PluginError):
    """It did not load, activate or report health. `details["phase"]` says which."""

    code = "start"


class PluginHandlerError(PluginError):
    """Its handler raised, or is missing."""

    code = "handler"


class PluginPermissionError(PluginError):
    """It used a permission or a config key that it did not declare."""

    code = "denied"


class PluginTimeoutError(PluginError):
    """The call passed its `timeoutMs`."""

    code = "timeout"


class PluginMemoryError(PluginError):
    """Its worker passed `memoryMb`, and was ended."""

    code = "memory"


class PluginCrashError(PluginError):
    """Its worker ended during the call, which may have had part of its effect."""

    code = "crash"


class PluginInputError(PluginError):
    """The input breaks `inputSchema` or cannot be sent. The plugin never saw it."""

    code = "input"


class PluginOutputError(PluginError):
    """The answer breaks `outputSchema`, or is not the answer to an event."""

    code = "output"


class PluginEncodingError(PluginOutputError):
    """The answer is not made of JSON values and bytes, or is too large."""

    code = "encoding"


class PluginBusyError(PluginError):
    """Its queue is full, or the task is still running. The plugin never saw the call."""

    code = "busy"


class PluginUnavailableError(PluginError):
    """It is disabled or stopped, or has used up its restarts."""

    code = "unavailable"
