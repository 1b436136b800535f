"""The reference kernel's config."""

import base64
import os
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator

from qarig.core import Section, UsageError
from qarig.kernel_testing.kit.config import OFFICIAL_MARKETPLACE_URL, kernel_config


class Db(Section):
    url: str = Field(repr=False)
    pool_max: int = Field(10, ge=1)


class Redis(Section):
    url: str = Field(repr=False)


class Http(Section):
    port: int = Field(0, ge=0, le=65535)
    csrf_header: str = "x-capybara-csrf"


class ExtensionPermissions(Section):
    auto_approve: bool = False
    approved: tuple[str, ...] = ()


class Runtime(Section):
    job_lock_ms: int = Field(30_000, ge=100)
    """How long a replica keeps a run, or the chat connection, without a sign of life."""
    stalled_interval_ms: int = Field(15_000, ge=10)
    """How often a replica looks for leases that ran out."""
    max_stalls: int = Field(3, ge=1)
    max_steps: int = Field(20, ge=1)
    max_runs: int = Field(64, ge=1)
    """How many runs one replica works on at a time."""


class Marketplace(Section):
    enabled: bool = True
    url: str = OFFICIAL_MARKETPLACE_URL


class Marketplaces(Section):
    official: Marketplace = Marketplace()


class Extension(Section):
    use: str
    """`file.py:attribute` or `module:attribute` of a `Service`."""
    permissions: tuple[str, ...] = ()


class Channel(Section):
    url: str


class KernelConfig(Section):
    """The config of one replica."""

    db: Db
    redis: Redis | None = None
    """Replicas wake each other through it, and otherwise through Postgres."""
    master_key: str = Field(repr=False)
    """32 bytes in base64. It encrypts the stored model keys."""
    http: Http = Http()
    extension_permissions: ExtensionPermissions = ExtensionPermissions()
    runtime: Runtime = Runtime()
    marketplaces: Marketplaces = Marketplaces()
    extensions: tuple[Extension, ...] = ()
    resolve_from: Path = Field(default_factory=Path.cwd)
    channel: Channel | None = None
    """The chat platform that gets a card for each reply and each approval."""

    @field_validator("master_key")
    @classmethod
    def _has_32_bytes(cls, key: str) -> str:
        if len(base64.b64decode(key, validate=True)) != 32:
            raise ValueError("expected 32 bytes in base64")
        return key

    @classmethod
    def from_environment(cls) -> Self:
        """The test config, on what `qa kernel` and `start_replicas` hand to a replica."""
        env = os.environ
        if not env.get("DATABASE_URL"):
            raise UsageError("set DATABASE_URL to the PostgreSQL database of the kernel")
        return cls.model_validate(
            kernel_config(
                env["DATABASE_URL"],
                redis_url=env.get("REDIS_URL"),
                http={"port": env.get("PORT", 0)},
                channel={"url": url} if (url := env.get("CHAT_PLATFORM_URL")) else None,
            )
        )
