"""Refuses the conversations that the vendors refuse."""

import re
from itertools import groupby

from qarig.model_fake.datamodel import ApiError, Block, Request
from qarig.model_fake.generation.signatures import gemini_version, is_ours, sign

_TOOL_NAMES = {
    "messages": re.compile(r"[\w-]{1,128}", re.ASCII),
    "gemini": re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII),
}
_SHORT_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_MOST_CACHE_MARKS = 4
# Google documents these for histories that another model wrote, as text or in base64.
_GEMINI_WAIVERS = ("skip_thought_sig", "c2tpcF90aG91Z2h0", "context_engineer", "Y29udGV4dF9lbmdp")


def _check_tools(request: Request) -> None:
    names = [tool.name for tool in request.tools]
    pattern = _TOOL_NAMES.get(request.dialect, _SHORT_TOOL_NAME)
    for name in names:
        if not pattern.fullmatch(name):
            raise ApiError(f"tool name {name!r} does not match {pattern.pattern}", param="tools")
    if len({(tool.namespace, tool.name) for tool in request.tools}) < len(names):
        raise ApiError("tool names must be unique", param="tools")
    for name in request.tool_names:
        if name not in names and all(name != tool.get("name") for tool in request.hosted_tools):
            problem = f"tool_choice names {name!r}, which is not in tools"
            raise ApiError(problem, param="tool_choice")
    if request.tool_choice == "required" and not (names or request.hosted_tools):
        raise ApiError("tool_choice is only allowed when there are tools", param="tool_choice")


def _unanswered(calls: list[str]) -> ApiError:
    return ApiError(f"the tool call {calls[0]!r} must be followed by its result")


def _check_pairs(request: Request) -> None:
    """Every call gets one result before the conversation goes on. Gemini may pair them by name."""
    by_name = request.dialect == "gemini"
    waiting: list[str] = []
    hosted: set[str] = set()
    for message in request.messages:
        # Chat alone never joins neighbouring messages, so there any role ends the wait.
        if waiting and request.dialect == "chat" and message.role != "user":
            raise _unanswered(waiting)
        for block in message.blocks:
            label = block.name if by_name else block.id
            if block.kind == "call":
                waiting.append(label)
            elif block.kind == "opaque" and block.name.endswith("_call"):
                hosted.add(str(block.raw.get("call_id")))
            elif block.kind == "result" and label in hosted:
                hosted.remove(label)
            elif block.kind == "result":
                if label not in waiting:
                    raise ApiError(f"a tool result for {label!r} follows no such tool call")
                waiting.remove(label)
            elif waiting and message.role == "user" and block.kind == "text":
                raise _unanswered(waiting)
    if waiting:
        raise _unanswered(waiting)


def _valid(block: Block, request: Request) -> bool:
    if request.dialect == "messages" or (request.dialect == "bedrock" and block.signature):
        return block.signature == sign(block.text)
    waived = request.dialect == "gemini" and block.signature.startswith(_GEMINI_WAIVERS)
    return not block.signature or waived or is_ours(block.signature)


def _check_gemini_signatures(request: Request) -> None:
    """From Gemini 3 on, each step since the user last spoke needs its first call's signature."""
    version = gemini_version(request.model)
    if request.thinking == "off" if version is None else version < 3:
        return
    for role, neighbours in groupby(reversed(request.messages), lambda message: message.role):
        blocks = [block for message in reversed([*neighbours]) for block in message.blocks]
        if role == "user" and not any(block.kind == "result" for block in blocks):
            return
        if (call := next((b for b in blocks if b.kind == "call"), None)) and not call.signature:
            raise ApiError("Function call is missing a thought_signature in functionCall parts.")


def _check_cache_marks(request: Request) -> None:
    marks = sum(block.cache_mark for message in request.messages for block in message.blocks)
    marks += sum(tool.cache_mark for tool in request.tools)
    marks += sum(bool(tool.get("cache_control")) for tool in request.hosted_tools)
    if marks > _MOST_CACHE_MARKS:
        raise ApiError(f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")


def _check_thinking(request: Request) -> None:
    replies = [message.blocks for message in request.messages if message.role == "assistant"]
    for block in (block for blocks in replies for block in blocks):
        if (block.kind == "thinking" or block.signature) and not _valid(block, request):
            raise ApiError("Invalid `signature` in thinking: it was changed or is another's")
    if request.dialect == "gemini" and request.results:
        _check_gemini_signatures(request)
    if request.thinking == "off" or not request.results:
        return
    last = replies[-1] if replies else []
    fixed_budget = request.dialect == "messages" and request.body["thinking"]["type"] == "enabled"
    if fixed_budget and not any(block.kind == "thinking" for block in last):
        raise ApiError("With `thinking` enabled, a tool call must come with its thinking block.")


def check_conversation(request: Request) -> None:
    if request.tools or request.tool_choice != "auto":
        _check_tools(request)
    _check_pairs(request)
    if request.dialect in ("messages", "bedrock"):
        _check_cache_marks(request)
    if len(request.messages) > 1:
        _check_thinking(request)
