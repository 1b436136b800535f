"""The `[conformance]` section."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qarig.core import AppSettings


class ConformanceSettings(AppSettings):
    url: str | None = None
    """The endpoint, with or without `/v1`. With `provider`, the real endpoint that it calls."""
    api: tuple[Literal["chat", "responses", "messages", "gemini"], ...] = ()
    """The dialects to check. Unset, those that are served."""
    model: str | None = None
    """Unset, the first that is listed."""
    key_env: str | None = None
    """The variable that holds the key. Unset: `QA_API_KEY`, or at a vendor's own host its own."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Extra headers. `$NAME` in a value is read from the environment and kept out of evidence."""
    prefix: str | None = None
    """The path between the URL and the routes, instead of `/v1` and `/v1beta`."""
    ca_bundle: Path | None = None
    """The certificates to trust."""
    budget: int | None = Field(None, ge=1)
    """The most tokens that the run may spend. What does not fit is `inconclusive`."""
    max_tokens: int = Field(64, ge=32)
    """The output limit of ordinary requests. Raise it for a model that reasons first."""
    timeout: float | None = Field(None, gt=0)
    """Seconds for one request. Unset: 25 on loopback and 120 elsewhere."""
    context_window: int | None = Field(None, ge=1)
    """Enables the overflow check on a remote endpoint, which sends more tokens than this."""
    cache_prefix_tokens: int = Field(5000, ge=100)
    """The size of the prefix that the cache check repeats."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """A gateway's model names, each with the name that must arrive upstream."""
    provider: str | Callable[..., Any] | None = None
    """`module:attribute` of a function that makes a `ProviderTarget`."""
    live: bool = False
    """Let the provider use its own real endpoint instead of the fake model."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if self.start and (self.url or self.provider):
            raise ValueError("give a start command, or a URL or provider, but not both")
        if self.live and not self.provider:
            raise ValueError("`live` applies to a provider")
        return self
