"""The `[offload]` table of the config."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from qarig.core import Flag, Section

_NAME = "NAME|MOD:ATTR"


class OffloadSettings(Section):
    """With neither `target` nor `bus`, the built-in runtime is checked."""

    target: Annotated[
        str | Callable[..., Any], Flag(_NAME, "reference, postgres, agentscope, or yours.")
    ] = "reference"
    """`reference`, `postgres`, `agentscope`, or `module:attribute` of your own."""
    bus: Annotated[
        str | Callable[..., Any] | None, Flag(_NAME, "Check a bus: memory, postgres, or yours.")
    ] = None
    """Check a bus instead: `memory`, `postgres`, or `module:attribute` of your own."""
    deadline: Annotated[float, Flag("SECONDS", "When the target offloads.")] = Field(
        0.5, gt=0, le=10
    )
    """The seconds after which the target is told to offload."""
    timeout: float = Field(10.0, gt=0, le=600)
    """Seconds that a healthy target gets for each step, beyond its deadline."""
