"""The `[kernel]` section of the config."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qarig.core import AppSettings
from qarig.kernel_testing.drivers.base import Promises


class KernelSettings(AppSettings):
    """With none of `start`, `attach` and `target`, the built-in kernel is tested."""

    driver: str = "reference"
    """`reference`, `agentscope`, `a2a`, or `module:attribute` of your own `Driver` class."""
    attach: tuple[str, ...] = ()
    """The URL of each replica that is already running. The faults are then skipped."""
    target: str | None = None
    """A kernel that a plugin offers by name."""
    replicas: int = Field(2, ge=1, le=16)
    """How many times `start` is started."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The driver's own settings, such as `tenant_header`."""
    promises: Promises = Promises()
    """What your server promises, where that differs from what its driver does."""
    tool: str | None = None
    """A tool of your agent that posts its `note` argument to `$TOOL_URL`."""
    stores: tuple[Literal["postgres", "redis"], ...] | None = None
    """What to provide, as `DATABASE_URL` and `REDIS_URL`. Unset, the driver decides."""
    postgres_url: str | None = Field(None, repr=False)
    """Your own server, on which a database is made and dropped. It is never restarted."""
    redis_url: str | None = Field(None, repr=False)
    """Your own Redis, instead of a throwaway one."""
    migrate: str | None = None
    """A command that is run once, before the first replica, with `DATABASE_URL`."""
    migrations: tuple[Path, ...] = ()
    """SQL files or folders that are run once, before the first replica."""
    database_url: str | None = Field(None, repr=False)
    """With `attach`: the server's database, for a driver that makes accounts in it."""
    fake_port: int = Field(0, ge=0, le=65535)
    """A fixed port for the fake model, for attached replicas that were told it at their start."""
    tool_port: int = Field(0, ge=0, le=65535)
    """Likewise for `TOOL_URL`."""
    timeout: float = Field(10.0, gt=0, le=300)
    """Seconds that a healthy server gets for each step."""
    chaos_messages: int = Field(40, ge=1, le=100_000)
    """How many messages the chaos check has accepted."""
    chaos_faults: int = Field(3, ge=1, le=5000)
    """How many faults the chaos check causes."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.start, self.attach, self.target))) > 1:
            raise ValueError("give only one of start, attach and target")
        if self.migrate and self.migrations:
            raise ValueError("give either migrate or migrations")
        if self.start is not None and not self.start.strip():
            raise ValueError("start is empty; leave it out to test the built-in kernel")
        if self.driver.lower() != "reference" and not (self.start or self.attach or self.target):
            raise ValueError(f"the driver {self.driver} needs a server: give --start or --attach")
        return self
