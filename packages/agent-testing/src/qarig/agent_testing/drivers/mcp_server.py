"""The probe tools as an MCP server on loopback."""

import asyncio
import logging
import socket
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial, wraps
from importlib import import_module
from importlib.metadata import version
from typing import Any, cast

from qarig.agent_testing.drivers.base import ToolError
from qarig.agent_testing.guest.tools import make_tools
from qarig.core import wait_for
from qarig.core.serving import embedded_server

_OPTIONS = {"json_response": True, "stateless_http": True}
# Either major version will do, since many packages beside ours still pin the first.
_IS_FIRST = version("mcp").startswith("1.")
_SDK = import_module("mcp.server.fastmcp" if _IS_FIRST else "mcp.server.mcpserver")


def _awaited(tool: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    @wraps(tool)
    async def call(**arguments: Any) -> Any:
        return await tool(**arguments)

    return call


@asynccontextmanager
async def serve_tools(run: Callable[[str, dict[str, Any]], Awaitable[str]]) -> AsyncIterator[str]:
    """Yields the server's URL."""

    async def answer(name: str, arguments: dict[str, Any]) -> str:
        try:
            return await run(name, arguments)
        except ToolError as error:
            raise _SDK.exceptions.ToolError(str(error)) from None

    # The SDK gives the root logger a handler, through which it would print every call.
    handlers = logging.root.handlers[:]
    make = partial(_SDK.FastMCP, **_OPTIONS) if _IS_FIRST else _SDK.MCPServer
    # Version 1 warns of its own settings, and a user's pytest may take warnings for errors.
    with warnings.catch_warnings(action="ignore"):
        tools = make("probe", log_level="WARNING")
    logging.root.handlers[:] = handlers
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    # Each tool hands on what `answer` returns, which here is still to be awaited.
    for tool in make_tools(cast(Any, answer)):
        tools.add_tool(_awaited(tool), structured_output=False)
    app = tools.streamable_http_app(**{} if _IS_FIRST else _OPTIONS)
    server = embedded_server(
        app, log_config=None, log_level="critical", timeout_graceful_shutdown=1
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await wait_for(lambda: server.started, label="the MCP server", timeout=60)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            await serving
