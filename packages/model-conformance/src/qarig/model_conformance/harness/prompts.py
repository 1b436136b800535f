"""What the suites ask. Endpoints, gateways and adapters all get the same."""

from collections.abc import Sequence
from typing import Any

from qarig.model_conformance.contract import (
    Block,
    Message,
    TextBlock,
    Tool,
    ToolCallBlock,
    ToolResultBlock,
)
from qarig.model_conformance.protocol.parser import ResponseParser

Prompt = str | Sequence[Message]


def _tool(name: str, description: str, field: str) -> Tool:
    schema = {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}
    return Tool(name, description, schema)


WEATHER = _tool("get_weather", "Get the current weather in a city.", "city")
CLOCK = _tool("get_time", "Get the current time in a city.", "city")
NOTE = _tool("save_note", "Save a note.", "text")
NOTES = Tool("list_notes", "List the saved notes.", {"type": "object", "properties": {}})
TOOLS = (WEATHER, CLOCK, NOTE, NOTES)
"""The only ones that the fake model calls: a gateway or an adapter may add tools that act."""

PLAIN = "Repeat after me: the quick brown fox"
FOREIGN = "héllo wörld 你好世界 🌍"
COUNT = "Count from 1 to 300, separated by spaces."
ONE_TOOL = "What is the weather in Paris? Use the tool."
TWO_TOOLS = "Get the weather in both Paris and Tokyo, with two tool calls at once."
LIST = "List my notes. Use the tool."
FRUIT = "Describe a fruit."
NO_TOOL = "Use no tool. Reply with the text after the colon, echo:hello"
LONG_NOTE = f'Save this note with the tool: "{"the tide goes out and the tide comes in " * 4}"'
HARD = (
    "A train leaves at 09:17 and travels 412 km at 83 km/h, with three stops of 7 minutes. If it "
    "arrives after 14:30 the city is Paris, or else Rome. Work it out step by step, then get that "
    "city's weather with the tool."
)
UNKNOWN_MODEL = "qarig-does-not-exist"
RESULT_MARK = "ZEPHYR-41"
THINKING_TOKENS = 5000
THINKING: dict[str, Any] = {"tools": [WEATHER], "params": {"thinking": "on"}}
LOCAL_OVERFLOW = 300_000
"""The context window that is assumed for a local server that does not tell its own."""


_LONGEST_PREAMBLE = 100


def thinking_options(max_tokens: int) -> dict[str, Any]:
    return THINKING | {"max_output_tokens": max(THINKING_TOKENS, max_tokens), "heavy": True}


def rambles(parsed: ResponseParser) -> bool:
    """A model that does not think would write up to the whole limit."""
    return not parsed.thoughts and len(parsed.events) > _LONGEST_PREAMBLE


def user(*content: str | Block) -> Message:
    return Message("user", [TextBlock(c) if isinstance(c, str) else c for c in content])


def assistant(text: str) -> Message:
    return Message("assistant", [TextBlock(text)])


def with_results(question: str, reply: Sequence[Block]) -> list[Message]:
    """The conversation after the reply's tool calls were answered."""
    text = f"Sunny. The station's code is {RESULT_MARK}."
    results = [ToolResultBlock(b.id, text) for b in reply if isinstance(b, ToolCallBlock)]
    return [user(question), Message("assistant", reply), user(*results)]


def stable_prefix(nonce: str, tokens: int) -> str:
    """About so many tokens, which no earlier run has put in the cache."""
    lines = (
        f"Rule {number}: keep the garden gate closed at night." for number in range(tokens // 11)
    )
    return f"Handbook {nonce}.\n" + "\n".join(lines)
