"""The rules that every response goes through. Each becomes one check in each of its dialects."""

from typing import Literal, NamedTuple

from qarig.core.suites.checks import Level

Aspect = Literal["text", "calls", "stop", "usage", "thinking", "status"]
CONTENT: tuple[Aspect, ...] = ("text", "calls", "thinking")
EVERYTHING: tuple[Aspect, ...] = (*CONTENT, "stop", "usage", "status")


class Rule(NamedTuple):
    doc: str
    invalidates: tuple[Aspect, ...] = ()
    """What is unreliable in a response that broke it, so that no other check reports that too."""
    level: Level = "must"


_EVERY_DIALECT = {
    "http.completes": Rule(
        "A response that stalls, breaks off or never ends hangs its client or fails the call.",
        EVERYTHING,
    ),
    "http.content-type": Rule(
        "Clients and proxies choose their parser and buffering by this header."
    ),
    "body.shape": Rule("A missing or mistyped field in a reply crashes typed clients.", CONTENT),
    "stream.framing": Rule(
        "An event that is not whole JSON in UTF-8 is dropped or raises in the client.", EVERYTHING
    ),
    "stream.error-field": Rule(
        "SSE parsers ignore a field named `error`, so a failure looks like an empty success.",
        EVERYTHING,
    ),
    "stream.shape": Rule("A missing or mistyped field in an event crashes typed clients.", CONTENT),
    "stream.terminator": Rule(
        "Clients tell a whole stream from a cut one by how it ends, and read nothing after that."
    ),
    "finish.present": Rule(
        "Without a valid stop reason, a client cannot tell a whole answer from a cut one.",
        ("stop",),
    ),
    "tools.name": Rule("Clients dispatch a call by the name that it opens with.", ("calls",)),
    "tools.id": Rule("A result cannot be matched to a call without an id of its own.", ("calls",)),
    "tools.arguments-type": Rule("Arguments of the wrong JSON type crash the parser.", ("calls",)),
    "usage.present": Rule("Without usage, billing and context tracking read zero.", ("usage",)),
    "usage.sums": Rule("Token counts that contradict each other corrupt billing.", ("usage",)),
    "limit.honoured": Rule("Output past the token limit breaks the caller's budget.", ("stop",)),
    "text.replacement": Rule(
        "U+FFFD in a reply usually means that a character was split between tokens or chunks.",
        ("text",),
        "should",
    ),
    "errors.status": Rule(
        "A failure sent as a 200 is neither raised nor retried by the SDKs.", EVERYTHING
    ),
    "errors.shape": Rule("An error in another shape loses its type and message in the SDKs."),
    "errors.retry-after": Rule(
        "Without `retry-after` on a 429, clients retry too early.", level="should"
    ),
}
_STABLE_ID = {"stream.id": Rule("Clients group a stream's chunks by the response id.")}
_FRAGMENTS = {
    "tools.arguments-json": Rule(
        "Arguments that were doubled or lost a fragment cannot be parsed, so the tool never runs.",
        ("calls",),
    )
}
_NO_ARGUMENTS = {
    "tools.arguments-empty": Rule("A client that parses a call's arguments as JSON raises on none.")
}
_TOOL_FINISH = {
    "finish.tool-calls": Rule(
        "Agent loops run tools only when the stop reason says so, and expect a call when it does.",
        ("stop",),
    )
}
_ORDER = {
    "stream.order": Rule("The SDK's stream helper raises on an event out of order.", EVERYTHING)
}
_REASONING = {
    "usage.reasoning": Rule(
        "Reasoning is part of the output count; left out, it is never billed.", ("usage",)
    )
}

RULES: dict[str, dict[str, Rule]] = {
    "chat": {
        **_EVERY_DIALECT,
        **_STABLE_ID,
        **_FRAGMENTS,
        **_NO_ARGUMENTS,
        **_TOOL_FINISH,
        **_REASONING,
        "stream.role": Rule("Clients choose a message's class by the role in its first delta."),
        "stream.sdk-assembly": Rule(
            "OpenAI's stream helper joins strings, so a repeated role, id or name doubles.",
            level="should",
        ),
        "finish.once": Rule("Clients stop reading at the first `finish_reason`.", ("stop",)),
        "tools.delta-index": Rule(
            "Clients file fragments by index: a wrong one merges calls or crashes them.", ("calls",)
        ),
        "tools.type": Rule("Typed clients refuse a call whose first delta has no `type`."),
        "tools.split": Rule("A call split over two entries becomes two broken calls.", ("calls",)),
        "usage.chunk-choices": Rule("Clients iterate over `choices` in every chunk."),
        "usage.once": Rule("Clients that add up usage count it many times over.", level="should"),
        "usage.unasked": Rule(
            "A client that did not ask for usage reads `choices[0]` of every chunk.", level="should"
        ),
    },
    "responses": {
        **_EVERY_DIALECT,
        **_STABLE_ID,
        **_FRAGMENTS,
        **_NO_ARGUMENTS,
        **_ORDER,
        **_REASONING,
        "stream.event-name": Rule(
            "Clients that subscribe by SSE event name hear nothing.", level="should"
        ),
        "stream.sequence": Rule("Clients order and resume events by `sequence_number`."),
        "items.index": Rule("The SDK's stream helper finds items and parts by index, or crashes."),
        "items.lifecycle": Rule("Clients crash on content for an item or part never added."),
        "items.id": Rule("Clients group deltas by `item_id`, so one answer falls into many."),
        "items.final": Rule(
            "What the user saw streaming differs from what is stored and replayed.", CONTENT
        ),
        "tools.arguments-done": Rule("Clients run a tool when its arguments are announced done."),
    },
    "messages": {
        **_EVERY_DIALECT,
        **_FRAGMENTS,
        **_TOOL_FINISH,
        **_ORDER,
        "stream.event-name": Rule("Anthropic's SDKs drop an event that lacks its SSE name."),
        "stream.message-start": Rule("The final message is built on the one in `message_start`."),
        "blocks.lifecycle": Rule("Blocks that overlap or never stop are merged or lost.", CONTENT),
        "blocks.index": Rule("The SDKs keep blocks in a list, so a skipped index crashes them."),
        "blocks.delta-type": Rule("A delta of another block's kind is silently dropped.", CONTENT),
        "tools.start-input": Rule("Typed clients refuse a `tool_use` start without `input`."),
        "thinking.signature": Rule(
            "Thinking without a signature cannot be replayed to Anthropic.", ("thinking",), "should"
        ),
    },
    "gemini": {
        **_EVERY_DIALECT,
        **_STABLE_ID,
        "finish.once": Rule("Clients stop reading at the first `finishReason`.", ("stop",)),
        "thinking.signature": Rule(
            "A thinking model refuses a replayed call that lost its `thoughtSignature`.",
            ("thinking",),
        ),
    },
}
