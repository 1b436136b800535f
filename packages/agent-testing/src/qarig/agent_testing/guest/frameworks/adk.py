"""Google ADK, with a session in memory."""

from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types

from .base import Talk, Tools, UnusableAgentError


def conversation(agent: Any, tools: Tools, *, stream: bool) -> Talk:
    if not isinstance(agent, LlmAgent):
        raise UnusableAgentError.cannot_copy(f"a {type(agent).__name__} has no tools of its own")
    copy = agent.clone(update={"tools": tools, "sub_agents": [], "code_executor": None})
    runner = InMemoryRunner(copy, app_name="qarig")
    runner.auto_create_session = True
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)

    async def say(text: str) -> object:
        message = types.Content(role="user", parts=[types.Part(text=text)])
        reply, error = "", None
        async for event in runner.run_async(
            user_id="user", session_id="chat", new_message=message, run_config=config
        ):
            error = error or (event.error_code and f"{event.error_code}: {event.error_message}")
            if event.is_final_response() and event.content:
                reply = "".join(
                    p.text for p in event.content.parts or () if p.text and not p.thought
                )
        if error:
            raise RuntimeError(error)
        return reply

    return say
