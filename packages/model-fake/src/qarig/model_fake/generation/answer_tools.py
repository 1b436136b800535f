"""Tools that only carry the answer, as frameworks use for structured output. Nothing runs."""

import re

import orjson

from qarig.model_fake.datamodel import Block, Request, Tool
from qarig.model_fake.generation.default_reply import arguments_for

_NAME = re.compile(
    r"(?i)(?:final|submit|structured|json)_?(?:answer|result|response|output)(?:_\w+)?"
    r"|set_model_response|json_tool_call|json|attempt_completion"
)


def answer_tool(request: Request) -> Tool | None:
    """One that is named like that, or the only tool of a request that forces it by name."""
    if request.tool_choice == "none":
        return None
    if request.tool_choice == "named" and len(request.tools) == 1:
        return request.tools[0]
    offered = (t for t in request.tools if not request.tool_names or t.name in request.tool_names)
    return next((tool for tool in offered if _NAME.fullmatch(tool.name)), None)


def answer_through(tool: Tool, text: str, request: Request) -> Block:
    """A call whose first free-text argument is the text."""
    arguments = orjson.loads(arguments_for(tool, request))
    for name, schema in tool.schema.get("properties", {}).items():
        is_text = isinstance(schema, dict) and schema.get("type", "string") == "string"
        if is_text and not {"enum", "const", "$ref", "anyOf", "format", "pattern"} & set(schema):
            arguments[name] = text
            break
    return Block("call", orjson.dumps(arguments).decode(), name=tool.name)
