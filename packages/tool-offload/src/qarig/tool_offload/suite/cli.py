"""`qa offload`."""

from typing import Annotated, Any

import typer

from qarig.core import suite_command
from qarig.tool_offload.suite.suite import SUITE

_NAME = "NAME|MOD:ATTR"


@suite_command(SUITE)
def command(
    target: Annotated[
        str | None, typer.Option(metavar=_NAME, help="reference, postgres, agentscope, or yours.")
    ] = None,
    bus: Annotated[
        str | None, typer.Option(metavar=_NAME, help="Check a bus: memory, postgres, or yours.")
    ] = None,
    deadline: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="When the target offloads.")
    ] = None,
) -> dict[str, Any]:
    """Check a runtime that moves slow tool calls to the background."""
    return {"target": target, "bus": bus, "deadline": deadline}
