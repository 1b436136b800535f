"""The options that the drivers for mainstream servers share."""

from typing import Any

from pydantic import Field

from qarig.core import CannotRunError, Section
from qarig.core.errors import suggest
from qarig.kernel_testing.drivers.base import DriverContext

Headers = dict[str, str]


class AgentOptions(Section):
    agent: str | None = None
    """The graph or app to talk to, or the value of a route's parameter."""
    tenant_header: str = "x-user-id"
    tenant_value: str = "{user}"
    """What that header holds, such as `Bearer {user}`."""
    headers: Headers = Field(default_factory=dict)
    """Sent by every user who is signed in."""
    body: dict[str, Any] = Field(default_factory=dict)
    """More fields for the request that starts a run."""

    def headers_of(self, user: str) -> Headers:
        return {**self.headers, self.tenant_header: self.tenant_value.replace("{user}", user)}


def choose_agent(context: DriverContext, offered: list[str]) -> str:
    """The one that the options name, or else the server's first."""
    names, wanted = sorted(set(offered)), context.options.agent
    if wanted and names and wanted not in names:
        raise CannotRunError(f"the server has no agent {wanted!r}; {suggest(wanted, names)}")
    if not wanted and not names:
        raise CannotRunError("the server lists no agent: name yours in options.agent")
    if not wanted and len(names) > 1:
        context.notice(f"checking the agent {names[0]!r} of {', '.join(names)}; see options.agent")
    return str(wanted or names[0])
