"""A LangChain agent with one free tool and one that needs approval, and who owns a thread."""

import os

import httpx
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph_sdk import Auth


async def take_note(note: str) -> str:
    """Store a note."""
    async with httpx.AsyncClient(timeout=None) as http:
        response = await http.post(os.environ["TOOL_URL"], json={"note": note})
    return response.text


async def send_note(note: str) -> str:
    """Send a note to someone."""
    return await take_note(note)


asks = HumanInTheLoopMiddleware(interrupt_on={"send_note": True})
agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [take_note, send_note], middleware=[asks])
auth = Auth()


@auth.authenticate
async def sign_in(headers: dict):
    for key, value in headers.items():
        if os.fsdecode(key) == "x-user-id":
            return {"identity": os.fsdecode(value), "is_authenticated": True}
    raise Auth.exceptions.HTTPException(status_code=401, detail="sign in first")


@auth.on.threads
async def only_the_owner(ctx, value):
    owner = {"owner": ctx.user.identity}
    if value.get("metadata") is None:
        value["metadata"] = {}
    value["metadata"] |= owner  # in place, since the server keeps its own reference
    return owner
