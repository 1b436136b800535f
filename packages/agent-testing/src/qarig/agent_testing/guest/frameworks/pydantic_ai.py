"""Pydantic AI, with the messages of each run as the history of the next."""

from collections.abc import AsyncIterable
from typing import Any

from pydantic_ai import capture_run_messages

from .base import Talk, Tools


async def _read_events(context: Any, events: AsyncIterable[Any]) -> None:
    async for _ in events:
        pass


def conversation(agent: Any, tools: Tools, *, stream: bool) -> Talk:
    history: list[Any] = []
    handler = _read_events if stream else None

    async def say(text: str) -> object:
        # Captured, so that a run which fails keeps what it did.
        with agent.override(tools=tools, toolsets=[]), capture_run_messages() as messages:
            try:
                run = agent.run(text, message_history=history, event_stream_handler=handler)
                return (await run).output
            finally:
                history[:] = messages or history

    return say
