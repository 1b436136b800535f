"""The `[kernel]` section of the config."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from qarig.core import AppSettings, Flag
from qarig.kernel_testing.drivers.base import Promises


class KernelSettings(AppSettings):
    """The server to check: `start`, `attach` or `target`, or else the built-in kernel."""

    driver: Annotated[
        str,
        Flag(
            "NAME",
            "langgraph, adk, ag-ui, vercel, a2a, agentscope, reference, or module:attribute. "
            "If left out, the server is probed.",
        ),
    ] = "auto"
    start: Annotated[str | None, Flag("CMD", "Starts one replica; may hold {port}.")] = None
    """A shell command. It may hold `{port}`, and gets `PORT` and the fake model's variables."""
    replicas: Annotated[int, Flag("N", "How many to start; 2 if left out.")] = Field(2, ge=1, le=16)
    attach: Annotated[
        tuple[str, ...], Flag("URL", "A running replica, once for each. Skips the faults.")
    ] = ()
    target: Annotated[str | None, Flag("NAME", "A kernel that a plugin offers.")] = None
    options: dict[str, Any] = Field(default_factory=dict)
    """The driver's own settings, such as `tenant_header`."""
    promises: Promises = Promises()
    """What your server promises, where that differs from what its driver does."""
    tool: Annotated[
        str | None, Flag("NAME", "Your agent's tool that posts its `note` to $TOOL_URL.")
    ] = None
    approval_tool: Annotated[
        str | None, Flag("NAME", "A tool like --tool, which needs a person's approval.")
    ] = None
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
    fake_port: Annotated[int, Flag("N", "A fixed port for the fake model.")] = Field(
        0, ge=0, le=65535
    )
    """A fixed port for the fake model, for attached replicas that were told it at their start."""
    tool_port: int = Field(0, ge=0, le=65535)
    """Likewise for `TOOL_URL`."""
    timeout: float = Field(10.0, gt=0, le=300)
    """Seconds that a healthy server gets for each step."""
    chaos_messages: Annotated[int, Flag("N", "Messages in the chaos check.")] = Field(
        40, ge=1, le=100_000
    )
    chaos_faults: Annotated[int, Flag("N", "Faults in the chaos check.")] = Field(3, ge=1, le=5000)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.migrate and self.migrations:
            raise ValueError("give either migrate or migrations")
        built_in = self.driver.lower() in ("auto", "reference")
        if not built_in and not (self.start or self.attach or self.target):
            raise ValueError(f"the driver {self.driver} needs a server: give --start or --attach")
        return self
