"""A pydantic-ai agent behind AG-UI, with one free tool and one that needs approval."""

import os

import httpx
from fastapi import FastAPI, Request
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.ui.ag_ui import AGUIAdapter

agent = Agent("openai-chat:gpt-4o-mini", output_type=[str, DeferredToolRequests])
app = FastAPI()


@agent.tool_plain
async def take_note(note: str) -> str:
    """Store a note."""
    async with httpx.AsyncClient(timeout=None) as http:
        response = await http.post(os.environ["TOOL_URL"], json={"note": note})
    return response.text


@agent.tool_plain(requires_approval=True)
async def send_note(note: str) -> str:
    """Send a note to someone."""
    return await take_note(note)


@app.post("/notes")
async def notes(request: Request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)
