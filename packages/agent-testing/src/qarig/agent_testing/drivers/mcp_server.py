"""The probe tools as an MCP server on loopback."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError as McpToolError

from qarig.agent_testing.drivers.base import ToolError
from qarig.agent_testing.guest.tools import make_tools
from qarig.core import wait_for
from qarig.core.serving import embedded_server


@asynccontextmanager
async def serve_tools(run: Callable[[str, dict[str, Any]], Awaitable[str]]) -> AsyncIterator[str]:
    """Yields the server's URL."""
    loop = asyncio.get_running_loop()

    async def answer(name: str, arguments: dict[str, Any]) -> str:
        try:
            return await run(name, arguments)
        except ToolError as error:
            raise McpToolError(str(error)) from None

    # The SDK gives the root logger a handler, through which it would print every call.
    handlers = logging.root.handlers[:]
    tools = MCPServer("probe", log_level="WARNING")
    logging.root.handlers[:] = handlers
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    for tool in make_tools(
        lambda *call: asyncio.run_coroutine_threadsafe(answer(*call), loop).result()
    ):
        tools.add_tool(tool, structured_output=False)
    app = tools.streamable_http_app(json_response=True, stateless_http=True)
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
