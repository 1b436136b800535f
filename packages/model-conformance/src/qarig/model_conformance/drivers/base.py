"""What a user hands to the adapter checks."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from qarig.model_conformance.contract import ProviderV1


@dataclass(frozen=True)
class Upstream:
    """Where the adapter must send its requests: the fake model, or the real endpoint."""

    url: str
    """Without `/v1`."""
    key: str


@dataclass(frozen=True, kw_only=True)
class Expect:
    """What the model is known to do. Its absence is then a finding, and not a `skip`."""

    thinking: bool = False
    caching: bool = False


@dataclass(frozen=True)
class ProviderTarget:
    """An adapter, the model to ask it for, and what to expect of them."""

    provider: ProviderV1
    model: str
    _: KW_ONLY
    contract: Literal[1, 2] = 1
    plugin: str | None = None
    """Version 2 needs it: a parameter that is not standard is named `<plugin>.<name>`."""
    expect: Expect = Expect()
    cache_prefix_tokens: int = 5000
    timeout: float | None = None
    """The seconds after which the provider gives up on a silent upstream. Enables that check."""
    teardown: Callable[[], object] | None = None
    """Sync or async. It always runs."""
    supplied: Collection[str] = ()
    """For a bridge: the ids of the checks that would only test the bridge, and so are skipped."""

    def __post_init__(self) -> None:
        if self.contract == 2 and not self.plugin:
            raise ValueError("contract version 2 needs the plugin's name")
