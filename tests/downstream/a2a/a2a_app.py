"""An A2A SDK agent: `python a2a_app.py plain|versioned [old-]rest|[old-]jsonrpc|cardless`."""

import os
import sys
from contextlib import asynccontextmanager

import httpx
import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.cluster import DatabaseTaskEventStream, VersionedDatabaseTaskStore
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import DatabaseTaskStore, TaskUpdater
from openai import AsyncOpenAI
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware

STORE, BINDING = sys.argv[1:]
NOTE = {"type": "object", "properties": {"note": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "take_note", "parameters": NOTE}}]
model = AsyncOpenAI()


class Agent(AgentExecutor):
    async def execute(self, context, event_queue):
        ids = {"id": context.task_id, "context_id": context.context_id}
        status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
        await event_queue.enqueue_event(types.Task(**ids, status=status, history=[context.message]))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        messages = [{"role": "user", "content": context.get_user_input()}]
        try:
            while calls := await self.step(task, messages):
                for arguments in calls:
                    async with httpx.AsyncClient(timeout=60) as http:
                        result = await http.post(os.environ["TOOL_URL"], content=arguments)
                    call = {"name": "take_note", "arguments": arguments}
                    made = {"id": "call", "type": "function", "function": call}
                    messages.append({"role": "assistant", "tool_calls": [made]})
                    messages.append(
                        {"role": "tool", "tool_call_id": "call", "content": result.text}
                    )
        except Exception:
            await task.failed()
        else:
            await task.complete()

    async def step(self, task, messages):
        calls, said = {}, False
        request = {"model": "fake-model", "messages": messages, "tools": TOOLS, "stream": True}
        async with await model.chat.completions.create(**request) as stream:
            async for chunk in stream:
                if not chunk.choices:
                    continue
                delta = chunk.choices[0].delta
                for call in delta.tool_calls or ():
                    calls[call.index] = calls.get(call.index, "") + (call.function.arguments or "")
                if delta.content:
                    parts = [types.Part(text=delta.content)]
                    await task.add_artifact(parts, artifact_id="answer", append=said)
                    said = True
        return list(calls.values())

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Tenants(AuthenticationBackend):
    async def authenticate(self, connection):
        return AuthCredentials(), SimpleUser(connection.headers.get("x-user-id", ""))


# The card names a public host, as behind a load balancer. Only its path may be followed.
protocol = "JSONRPC" if BINDING.endswith("jsonrpc") else "HTTP+JSON"
version = "0.3" if BINDING.startswith("old") else "1.0"
path = "" if BINDING == "cardless" else "/agent"
card = types.AgentCard(
    name="Notes",
    description="Takes notes",
    version="1",
    capabilities=types.AgentCapabilities(streaming=True),
    supported_interfaces=[
        types.AgentInterface(
            url=f"https://agent.invalid{path}", protocol_binding=protocol, protocol_version=version
        )
    ],
)
engine = create_async_engine(os.environ["DATABASE_URL"].replace("://", "+asyncpg://", 1))
if STORE == "versioned":
    parts = {
        "task_store": VersionedDatabaseTaskStore(engine),
        "event_stream": DatabaseTaskEventStream(engine),
    }
else:
    parts = {"task_store": DatabaseTaskStore(engine)}
handler = DefaultRequestHandler(agent_executor=Agent(), agent_card=card, **parts)
routes = [] if BINDING == "cardless" else create_agent_card_routes(card)
if protocol == "JSONRPC":
    routes += create_jsonrpc_routes(handler, path, enable_v0_3_compat=version == "0.3")
else:
    routes += create_rest_routes(handler, path_prefix=path, enable_v0_3_compat=version == "0.3")


@asynccontextmanager
async def lifespan(app):
    for part in parts.values():
        await part.initialize()
    yield


tenants = Middleware(AuthenticationMiddleware, backend=Tenants())
app = Starlette(routes=routes, middleware=[tenants], lifespan=lifespan)
uvicorn.run(app, port=int(os.environ["PORT"]), access_log=False, timeout_graceful_shutdown=1)
