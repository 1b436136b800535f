"""What the fake says when no rule tells it."""

import re
import zlib
from typing import Any

import orjson

from qarig.core.schema_samples import instance_of
from qarig.model_fake.datamodel import ApiError, Block, Request, Tool

_READ = 4000
"""Characters at the end of a message in which a request is looked for."""
_SHORT_SYSTEM = 300
"""A longer system prompt is an app's own, and its orders are not meant for every reply."""
_LONGEST_COUNT = 100_000
# A quick test, which spares most requests the slower patterns below.
_CUE = re.compile(
    r"repeat|say|reply|respond|answer|output|print|write|count|\?|？|remind|recall|重复"
)
# An order, then what to say: all after a colon, a quotation, or one word that ends the sentence.
_REPEAT = re.compile(
    r"(?is)(?:\b(?:repeat|say|(?:reply|respond|answer)(?= (?:\w+ )?with| exactly| only)"
    r"|(?:output|print|write)(?= exactly| only| the following| this))\b|重复)"
    r"""(?:[^:："“'\n.?]{0,60}[:：]\s*(?P<rest>\S.*)"""
    r"""|[^"“\n.?]{0,60}?(?:["“](?P<quoted>[^"”]+)["”]|(?<= )'(?P<single>[^']+)')"""
    r"|(?: (?:only|just|exactly|with|back|the|single|one|word|text|phrase)\b)*"
    r" (?P<word>[^\s.!,]+)(?: only| and nothing else)?[.!]?\s*(?:$|(?<=[.!] )))"
)
_ORDER = re.compile(r"(?is)\b(?:repeat|say|reply|respond)\b[^:\n.?]{0,60}:.*")
_COUNT = re.compile(r"(?i)\bcount (?:up )?(?:from (\d{1,6}) )?(?:up )?to (\d{1,6})")
_RECALL = re.compile(
    r"(?i)\b(?:what|which|who|where)\b[^.?]{0,80}\b(?:my|i|we|secret|code|word|number|earlier|was)\b"
    r"|\b(?:recall|remind me|do you remember)\b"
    r"|\b(?:repeat|say)\b[^.?]{0,40}\b(?:i said|my \w+ mes)"
)
_SEVERAL = re.compile(
    r"(?i)\b(?:both|in parallel|parallel|several|multiple|twice|at once|at the same time"
    r"|(?:all|two|three|each|every)(?: of)?(?: the| your)? (?:tools?|functions?|calls))\b"
)
# Quotations and names in mid-sentence, which become a call's string arguments.
_HINT = re.compile(r'"([^"\n]{1,200})"|(?<=[a-z,] )([A-Z][\w-]+(?: [A-Z][\w-]+)*)')
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_KEYWORD = re.compile(r"[^\W\d_]{3,}")
_FILLER = frozenset(
    [
        "the",
        "what",
        "which",
        "was",
        "did",
        "you",
        "that",
        "and",
        "with",
        "only",
        "just",
        "answer",
        "reply",
    ]
)


def _instance(schema: dict[str, Any], **options: Any) -> Any:
    try:
        return instance_of(schema, **options)
    except ValueError as error:
        raise ApiError(f"Invalid schema: {error}") from None


def arguments_for(tool: Tool, request: Request, variant: int = 0) -> str:
    hints = [quoted or name for quoted, name in _HINT.findall(request.text[-_READ:])]
    if tool.freeform:
        return hints[variant % len(hints)] if hints else "input"
    value = _instance(tool.schema, variant=variant, hints=hints)
    return orjson.dumps(value if isinstance(value, dict) else {}).decode()


def call_of(tool: Tool, arguments: str) -> Block:
    return Block(
        "call", arguments, name=tool.name, namespace=tool.namespace, freeform=tool.freeform
    )


def _calls(request: Request, tools: list[Tool]) -> list[Block]:
    text = request.text[-_READ:]
    named = [t for t in tools if re.search(rf"(?<![\w-]){re.escape(t.name)}(?![\w-])", text)]
    # A tool that is named like an ordinary word counts only beside a verb that asks for it.
    named = [t for t in named if not t.name.isalpha() or re.search(r"(?i)\b(call|use|run)\b", text)]
    if request.results:
        # Forced to go on, as by a framework's output tool: calling the first again would loop.
        called = {b.name for m in request.messages for b in m.blocks if b.kind == "call"}
        chosen = [next((tool for tool in tools if tool.name not in called), tools[-1])]
    elif request.parallel_calls and (len(named) > 1 or _SEVERAL.search(text)):
        chosen = (named or tools)[:8]
        chosen *= 2 if len(chosen) == 1 else 1
    else:
        chosen = (named or tools)[:1]
    return [
        call_of(tool, arguments_for(tool, request, chosen[:index].count(tool)))
        for index, tool in enumerate(chosen)
    ]


def _repeated(text: str) -> str | None:
    if not (match := _REPEAT.search(text[:_READ])):
        return None
    if match["rest"]:
        rest = text[match.start("rest") :].strip()
        return rest[1:-1] if len(rest) > 2 and rest[0] + rest[-1] in ('""', "''", "“”") else rest
    return match["quoted"] or match["single"] or match["word"]


def _recalled(request: Request, question: str) -> str | None:
    """The earlier sentence that shares most words with the question, or else the first said."""
    texts = [b.text for m in request.messages for b in m.blocks if b.kind in ("text", "document")]
    sentences = [s for t in texts for s in _SENTENCE_END.split(t[-_READ * 8 :]) if s]
    sentences = [s for s in sentences if not _RECALL.search(s[:_READ])]
    asked = [s for s in _SENTENCE_END.split(question) if _RECALL.search(s)] or [question]
    wanted = set(_KEYWORD.findall(asked[-1].lower())) - _FILLER
    overlap = {s: len(wanted & set(_KEYWORD.findall(s.lower()))) for s in sentences}
    statements = [s for s in sentences if not _REPEAT.match(s) and not s.startswith("Answer ")]
    best = max(statements, key=overlap.__getitem__, default=None)
    if best and overlap[best]:
        return best
    said = [
        b.text for m in request.messages if m.role == "user" for b in m.blocks if b.kind != "opaque"
    ]
    said = said[: len(said) - len(request.fresh)]
    return (
        (said[-1] if re.search(r"(?i)last|previous|just", question) else said[0]) if said else None
    )


def _seen(block: Block) -> str:
    if not block.name:
        return f"I cannot fetch the {block.kind}."
    return f"The image is {block.text}." if block.kind == "image" else f"It says: {block.text}"


def _words(request: Request, fresh: list[Block], text: str) -> str:
    if seen := [
        f"The tool returned: {block.text}" if block.kind == "result" else _seen(block)
        for block in fresh
        if block.kind != "text"
    ]:
        return "\n".join(seen)
    question = text[-_READ:]
    if _CUE.search(question.lower()) or len(text) > _READ:
        if count := _COUNT.search(question):
            last = min(int(count[2]), _LONGEST_COUNT)
            return " ".join(map(str, range(int(count[1] or 1), last + 1)))
        # A question that the fake is told to repeat is not one that it should answer.
        if _RECALL.search(_ORDER.sub("", question)) and (earlier := _recalled(request, question)):
            return f"You said: {earlier}"
        if repeated := _repeated(text):
            return repeated
    if len(system := request.system) < _SHORT_SYSTEM and system and (order := _repeated(system)):
        return order
    return f"This is answer {zlib.crc32(text.encode()) % 10_000} from the fake model."


def default_reply(request: Request, allowed_tools: tuple[str, ...] | None) -> list[Block]:
    fresh = request.fresh
    texts = [block.text for block in fresh if block.kind == "text"]
    echo = next((t.partition("echo:")[2] for t in reversed(texts) if "echo:" in t), None)
    if request.tools and request.tool_choice != "none":
        tools = [
            tool
            # A custom tool comes last, because its input cannot be made from a schema.
            for tool in sorted(request.tools, key=lambda tool: tool.freeform)
            if (allowed_tools is None or tool.name in allowed_tools)
            and (not request.tool_names or tool.name in request.tool_names)
        ]
        if tools and (request.tool_choice != "auto" or (echo is None and not request.results)):
            return _calls(request, tools)
    if echo is not None:
        return [Block("text", echo)]
    if schema := request.output_schema:
        return [Block("text", orjson.dumps(_instance(schema)).decode())]
    words = _words(request, fresh, "\n".join(texts))
    return [Block("text", words if schema is None else orjson.dumps({"answer": words}).decode())]
