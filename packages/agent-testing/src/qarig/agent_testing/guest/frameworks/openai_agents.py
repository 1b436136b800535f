"""OpenAI Agents, with a session."""

from typing import Any

from agents import Runner, SQLiteSession, function_tool

from .base import Talk, Tools


def conversation(agent: Any, tools: Tools, *, stream: bool) -> Talk:
    copy = agent.clone(tools=[function_tool(tool) for tool in tools], mcp_servers=[], handoffs=[])
    session = SQLiteSession("qarig")

    async def say(text: str) -> object:
        if not stream:
            return (await Runner.run(copy, text, session=session)).final_output
        result = Runner.run_streamed(copy, text, session=session)
        try:
            async for _ in result.stream_events():
                pass
        except BaseException:
            result.cancel()
            raise
        return result.final_output

    return say
