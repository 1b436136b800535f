"""What the platform tells its host about plugins, tasks and events."""

from datetime import datetime
from typing import Any, NamedTuple

from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.platform.store import TaskRun


class PluginStatus(NamedTuple):
    key: str
    name: str | None
    version: str
    content_hash: str
    installation_id: str
    enabled: bool
    state: str
    """`running`, `restarting`, `failed` or `stopped`."""
    pid: int | None
    restarts: int
    error: str | None


class TaskStatus(NamedTuple):
    key: str
    plugin: str
    cron: str
    enabled: bool
    running: bool
    next_run: datetime | None
    last_run: TaskRun | None


class Delivery(NamedTuple):
    """What one subscriber made of an event."""

    plugin: str
    key: str
    answer: Any
    error: PluginError | None
