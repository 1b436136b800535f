"""An ADK agent with one free tool and one that needs approval."""

import os

import httpx
from google.adk import Agent
from google.adk.tools import FunctionTool


async def take_note(note: str) -> str:
    """Store a note."""
    async with httpx.AsyncClient(timeout=None) as http:
        response = await http.post(os.environ["TOOL_URL"], json={"note": note})
    return response.text


async def send_note(note: str) -> str:
    """Send a note to someone."""
    return await take_note(note)


tools = [take_note, FunctionTool(send_note, require_confirmation=True)]
root_agent = Agent(name="notes", model="gemini-2.5-flash", instruction="Keep notes.", tools=tools)
