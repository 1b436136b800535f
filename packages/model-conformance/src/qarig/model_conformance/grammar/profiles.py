"""Short conversations in the shapes of well-known clients. Downstream tests keep them true."""

from dataclasses import dataclass

from qarig.model_conformance.grammar.conversation import (
    DEVELOPER,
    LATER_SYSTEM,
    PARTS,
    SYSTEM,
    TURNS,
    UNTYPED,
)
from qarig.model_conformance.grammar.history import PARALLEL, RESULT, THINKING
from qarig.model_conformance.grammar.options import STREAM
from qarig.model_conformance.grammar.tools import CLOSED, CUSTOM, NAMESPACE, TOOL


@dataclass(frozen=True)
class Profile:
    client: str
    """Its name for `--client`."""
    title: str
    dialect: str
    opening: tuple[str, ...]
    """The features of its first request."""
    later: tuple[str, ...]
    """Those that its later requests add."""
    strict_on: tuple[str, ...] = ()
    """Rules that it depends on, beside those whose violation garbles a reply for any client."""
    alone: tuple[str, ...] = ()
    """Features that it sends at other times, and that would not fit into the same request."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.opening + self.later + self.alone


_BARE = "a tool with empty `properties`"
_PYDANTIC = (TOOL, "a schema with `$defs` and `$ref`", "a schema with `anyOf` and null", _BARE)
_ZOD = (TOOL, CLOSED, "a schema with a list as a `type`", _BARE, "`tool_choice` auto")
_STEPS = (TURNS, "text before a call", PARALLEL, RESULT)
_ITEMS = ("messages with `type`, `id` and `status`", "a call with its `id` and `status`")
_STRICT, _LAX = "a tool with `strict: true`", "a tool with `strict: false`"
_ASSISTANT_PARTS = "an assistant's turn as a list of parts"
_STATELESS = "`store: false` with encrypted reasoning"
_BLOCK_RULES = ("stream.event-name", "blocks.index")

PROFILES = (
    Profile(
        "claude-code",
        "Claude Code",
        "messages",
        (
            STREAM,
            "Claude Code's beta header and query",
            "`max_tokens` of 128,000",
            "adaptive thinking that is not shown",
            "`context_management`",
            "an effort in `output_config`",
            "`metadata`",
            "a cache mark on the system prompt",
            TOOL,
            CLOSED,
            "a schema with bounds, formats and defaults",
            "a schema with objects inside arrays",
            "a schema with a free-form object",
            "a schema with `anyOf` and null",
            "a schema with `oneOf` and `allOf`",
            "a tool with `defer_loading`",
            "several text parts in one turn",
            LATER_SYSTEM,
            "`system` entries with blocks and `output_config`",
        ),
        (
            "earlier thinking with only a signature",
            "a cache mark on an assistant's text",
            THINKING,
            "text before a call",
            PARALLEL,
            "a result that is an error",
            "a cache mark on a result",
        ),
        _BLOCK_RULES,
        alone=("a cache mark on a user's text",),
    ),
    Profile(
        "codex",
        "Codex CLI",
        "responses",
        (
            STREAM,
            _STATELESS,
            "`reasoning` with a summary and a context",
            "`prompt_cache_key`",
            "`client_metadata`",
            "`text.verbosity`",
            "`tool_choice` auto",
            "parallel calls switched on",
            "an `additional_tools` item",
            "two `developer` items of parts",
            _LAX,
            "a schema with objects inside arrays",
            CUSTOM,
            NAMESPACE,
            "a `tool_search` tool",
            "a `web_search` tool beside a function",
            PARTS,
            "two user messages in a row",
        ),
        (
            *_ITEMS,
            THINKING,
            "a call in a `namespace`",
            "a result as a list of parts",
            "a `custom` tool's call and output",
            "a `custom` call in a `namespace`, with parts as output",
        ),
    ),
    Profile(
        "vercel-ai",
        "Vercel AI SDK",
        "chat",
        (STREAM, SYSTEM, DEVELOPER, "`max_completion_tokens`", *_ZOD, _LAX),
        (*_STEPS, 'a call with `content: ""`'),
        ("tools.type",),
    ),
    Profile(
        "vercel-ai",
        "Vercel AI SDK",
        "responses",
        (STREAM, DEVELOPER, "two `system` messages", *_ZOD, _LAX, PARTS, _STATELESS),
        (UNTYPED, _ASSISTANT_PARTS, *_ITEMS, *_STEPS, "an image in a tool's result"),
        ("items.id", "items.index", "items.lifecycle"),
    ),
    Profile(
        "openai-agents",
        "OpenAI Agents",
        "responses",
        (STREAM, SYSTEM, *_PYDANTIC, _STRICT, "an empty `include`"),
        (*_ITEMS, *_STEPS),
    ),
    Profile(
        "openai-agents",
        "OpenAI Agents",
        "chat",
        (STREAM, SYSTEM, *_PYDANTIC, _STRICT),
        _STEPS,
    ),
    Profile("langchain", "LangChain", "chat", (STREAM, SYSTEM, *_PYDANTIC), _STEPS),
    Profile(
        "langchain",
        "LangChain",
        "messages",
        (STREAM, SYSTEM, *_PYDANTIC),
        (*_STEPS, "a result that is an error"),
        _BLOCK_RULES,
    ),
    Profile(
        "pydantic-ai",
        "Pydantic AI",
        "chat",
        (STREAM, SYSTEM, *_PYDANTIC, _STRICT, "`tool_choice` auto"),
        _STEPS,
    ),
    Profile(
        "pydantic-ai",
        "Pydantic AI",
        "responses",
        (STREAM, SYSTEM, *_PYDANTIC, _STRICT, _LAX, "`tool_choice` auto"),
        (UNTYPED, *_ITEMS, *_STEPS),
    ),
    Profile(
        "pydantic-ai",
        "Pydantic AI",
        "messages",
        (STREAM, "a system prompt in several parts", *_PYDANTIC, CLOSED, "`tool_choice` auto"),
        (*_STEPS, PARTS, "a result as a list of parts", "a result that is an error"),
        _BLOCK_RULES,
    ),
)
