"""What OpenAI's routes share: errors, headers, models, tools and formats."""

from typing import Any

from qarig.model_fake.datamodel import ApiError, Block, ErrorKind, Request, Tool, Wire
from qarig.model_fake.dialects.dialect import CREATED, STATUS, error_wire
from qarig.model_fake.dialects.fields import NUMBER, Fields, Types
from qarig.model_fake.generation.media import read_url, remote

SHARED_TYPES: Types = {
    "temperature": NUMBER,
    "top_p": NUMBER,
    "top_logprobs": (int,),
    "metadata": (dict,),
    "store": (bool,),
    "user": (str,),
    "service_tier": (str,),
    "prompt_cache_key": (str,),
    "stream_options": (dict,),
}
_TYPES: dict[ErrorKind, tuple[str, str | None]] = {
    "auth": ("invalid_request_error", "invalid_api_key"),
    "not_found": ("invalid_request_error", "model_not_found"),
    "context_overflow": ("invalid_request_error", "context_length_exceeded"),
    "rate_limit": ("requests", "rate_limit_exceeded"),
    "server": ("server_error", None),
    "overloaded": ("server_error", "server_is_overloaded"),
}


def error(problem: ApiError) -> Wire:
    kind, code = _TYPES.get(problem.kind, ("invalid_request_error", None))
    body = {"message": problem.message, "type": kind, "param": problem.param, "code": code}
    return error_wire(problem, STATUS[problem.kind], {"error": body})


def headers(request_id: str) -> dict[str, str]:
    return {
        "x-request-id": f"req_{request_id}",
        "openai-version": "2020-10-01",
        "x-ratelimit-remaining-requests": "9999",
    }


def model(name: str, window: int) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": CREATED, "owned_by": "qarig"}


def model_list(models: list[dict[str, Any]]) -> dict[str, Any]:
    return {"object": "list", "data": models}


def token_count(tokens: int) -> dict[str, Any]:
    return {"object": "response.input_tokens", "input_tokens": tokens}


def read_tool(tool: Fields, kind: str, namespace: str = "") -> Tool:
    """A function, or a custom tool."""
    tool.check({"strict": (bool,)})
    schema, text = tool.get("parameters", dict) or {}, tool.get("description", str) or ""
    return Tool(tool.need("name", str), schema, text, False, namespace, kind == "custom")


def read_file(file: Fields) -> Block:
    if file.get("file_id", str) or file.get("file_url", str):
        return remote("document")
    file.need("filename", str)
    return read_url(file.need("file_data", str), "document", file.place("file_data"))


def read_tool_choice(fields: Fields, request: Request, *, nested: bool) -> None:
    """Chat nests a function's name one level deeper than Responses."""

    def names(choices: list[Fields]) -> list[str]:
        own = [
            (c, kind) for c in choices if (kind := c.need("type", str)) in ("function", "custom")
        ]
        return [(c.child(k, required=True) if nested else c).need("name", str) for c, k in own]

    request.parallel_calls = fields.get("parallel_tool_calls", bool) is not False
    if not isinstance(fields.raw("tool_choice"), dict):
        mode = fields.choice("tool_choice", "auto", "none", "required", default="auto")
        request.tool_choice = mode  # type: ignore[assignment]
        return
    choice = fields.child("tool_choice")
    kind = choice.choice("type", "function", "custom", "allowed_tools") if nested else choice.kind()
    if kind in ("function", "custom"):
        request.tool_choice, request.tool_names = "named", names([choice])
    elif kind != "allowed_tools":
        if choice.strict and not request.hosted_tools:
            raise choice.invalid("type", f"Tool choice {kind!r} not found in 'tools' parameter")
        request.tool_choice = "none"  # the vendor runs that tool, and no function is called
    else:
        allowed = choice.child("allowed_tools", required=True) if nested else choice
        request.tool_names = names(allowed.children("tools", required=True))
        request.tool_choice = "required" if allowed.need("mode", str) == "required" else "auto"


def read_format(form: Fields, *, nested: bool) -> dict[str, Any] | None:
    kind = form.choice("type", "text", "json_object", "json_schema", default="text")
    if kind != "json_schema":
        return {} if kind == "json_object" else None
    holder = form.child("json_schema", required=True) if nested else form
    holder.need("name", str)
    return holder.get("schema", dict) or {}
