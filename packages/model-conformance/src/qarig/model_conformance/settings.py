"""The `[conformance]` table, and its flags."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from qarig.core import AppSettings, Flag


class ConformanceSettings(AppSettings):
    """What `qa conformance` checks, and what it may spend on that."""

    url: Annotated[str | None, Flag(None, "The endpoint, with or without /v1.", argument=True)] = (
        None
    )
    """The endpoint, with or without `/v1`. With `provider`, the real endpoint that it calls."""
    api: Annotated[
        tuple[Literal["chat", "responses", "messages", "gemini"], ...],
        Flag("NAME", "chat, responses, messages or gemini. Else all served.", separator=","),
    ] = ()
    """The dialects to check. Unset, those that are served."""
    model: Annotated[str | None, Flag("NAME", "Else the first that is listed.")] = None
    """Unset, the first that is listed."""
    client: Annotated[
        Literal["claude-code", "codex", "vercel-ai", "openai-agents", "langchain", "pydantic-ai"]
        | None,
        Flag("NAME", "Check only whether this client works, such as claude-code or codex."),
    ] = None
    """Run only this client's profile, and let it decide the status."""
    start: Annotated[str | None, Flag("CMD", "Start a gateway over the fake model.")] = None
    """A shell command. It may hold `{port}`, and gets `PORT` and the fake model's variables."""
    provider: Annotated[
        str | Callable[..., Any] | None, Flag("MOD:ATTR", "Check an adapter instead.")
    ] = None
    """`module:attribute` of a function that makes a `ProviderTarget`."""
    live: Annotated[bool, Flag(None, "The adapter uses its real endpoint.")] = False
    key_env: Annotated[str | None, Flag("NAME", "The key's variable, if not QA_API_KEY.")] = None
    """The variable that holds the key. Unset: `QA_API_KEY`, or at a vendor's own host its own."""
    headers: Annotated[
        dict[str, str],
        Flag(
            "NAME:VALUE",
            "An extra header. $VAR is read and kept secret.",
            name="header",
            separator=":",
        ),
    ] = Field(default_factory=dict)
    """`$VAR` is read and kept secret. With `start`, `{NAME}` is filled in as in `env`."""
    prefix: Annotated[str | None, Flag("PATH", "The API's path, instead of /v1.")] = None
    """The path between the URL and the routes, instead of `/v1` and `/v1beta`."""
    ca_bundle: Annotated[Path | None, Flag("FILE", "The certificates to trust.")] = None
    budget: Annotated[int | None, Flag("TOKENS", "The most that the run may spend.")] = Field(
        None, ge=1
    )
    """The most tokens that the run may spend. What does not fit gives status 3."""
    max_tokens: Annotated[int, Flag("N", "The limit of ordinary replies.")] = Field(64, ge=32)
    """The output limit of ordinary requests. Raise it for a model that reasons first."""
    timeout: Annotated[float | None, Flag("SECONDS", "The limit of one request.")] = Field(
        None, gt=0
    )
    """Seconds that a reply may stall, and the limit of each other wait. Unset: 25, remote 90."""
    aliases: Annotated[
        dict[str, str],
        Flag(
            "NAME=UPSTREAM",
            "A gateway's model, and its name upstream.",
            name="alias",
            separator="=",
        ),
    ] = Field(default_factory=dict)
    context_window: int | None = Field(None, ge=1)
    """Enables the overflow check on a remote endpoint, which sends more tokens than this."""
    cache_prefix_tokens: int = Field(5000, ge=100)
    """The size of the prefix that the cache check repeats."""

    @model_validator(mode="after")
    def _live_needs_a_provider(self) -> Self:
        if self.live and not self.provider:
            raise ValueError("`live` applies to a provider")
        if self.client and self.provider:
            raise ValueError("`client` applies to an endpoint or a gateway")
        return self
