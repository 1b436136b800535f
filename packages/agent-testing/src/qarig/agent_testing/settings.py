"""The `[agent]` table of the config."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from qarig.core import Flag, Section


class AgentSettings(Section):
    """With neither `agent` nor `command`, the built-in agent is checked."""

    agent: Annotated[
        str | None,
        Flag("[FILE.py:NAME]", "Your agent object, or a function of our tools.", argument=True),
    ] = None
    """`FILE.py:NAME` or `module:NAME`: an agent object, or a function that makes a conversation."""
    python: Annotated[
        str | None, Flag("PATH", "The Python of the agent's own environment, or its folder.")
    ] = None
    unstreamed: Annotated[bool, Flag(None, "Run an agent object without streaming.")] = False
    command: Annotated[
        str | None, Flag("CMD", "An agent in any language. It may hold {prompt} and {mcp_config}.")
    ] = None
    continue_command: Annotated[
        str | None, Flag("CMD", "Gives that agent a further turn. It may hold {conversation}.")
    ] = None
    timeout: Annotated[
        float, Flag("SECONDS", "How long the agent may do nothing before it counts as hung.")
    ] = Field(20.0, gt=0)
    start_timeout: float = Field(50.0, gt=0)
    """Seconds for the agent's imports, and for its first turn."""
    stall_limit: Annotated[
        float | None, Flag("SECONDS", "Wait this long to see that the agent gives a stall up.")
    ] = Field(None, gt=0)
    most_steps: int = Field(100, ge=2, le=900)
    """The tool calls in one turn past which the agent counts as unbounded."""
    cwd: Path | None = None
    """The folder that the agent runs in."""
    env: dict[str, str] = Field(default_factory=dict)
    """More variables. `{NAME}` stands for one that qarig sets, such as `{OPENAI_BASE_URL}`."""
    pass_env: tuple[str, ...] = ()
    """Your own vendor keys and endpoints that the agent may see."""
    fake_tls: bool = False
    """The fake model serves HTTPS. The agent trusts it through `SSL_CERT_FILE` and its like."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.continue_command and not self.command:
            raise ValueError("continue_command needs a command for the first turn")
        if self.agent and not all(self.agent.rpartition(":")[::2]):
            raise ValueError(f"{self.agent!r} is not of the form FILE.py:NAME or module:NAME")
        return self
