"""AgentScope's service on Redis, with its defaults and one tool."""

import os
from urllib.parse import urlsplit

import httpx
import uvicorn
from agentscope.app import create_app
from agentscope.app.message_bus import RedisMessageBus
from agentscope.app.storage import RedisStorage
from agentscope.app.workspace_manager import LocalWorkspaceManager
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.tool import FunctionTool


async def take_note(note: str) -> str:
    """Store a note."""
    async with httpx.AsyncClient(timeout=60) as http:
        return (await http.post(os.environ["TOOL_URL"], json={"note": note})).text


async def tools(user_id, agent_id, session_id):
    allowed = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="a test's tool")
    return [FunctionTool(take_note, permission=allowed)]


redis = urlsplit(os.environ["REDIS_URL"])
app = create_app(
    storage=RedisStorage(host=redis.hostname, port=redis.port),
    message_bus=RedisMessageBus(host=redis.hostname, port=redis.port),
    workspace_manager=LocalWorkspaceManager("workspaces"),
    extra_agent_tools=tools,
)
uvicorn.run(app, port=int(os.environ["PORT"]), access_log=False, timeout_graceful_shutdown=1)
