"""The rules about a whole reply, which read the same in every dialect."""

import json

from qarig.core.sanitize import excerpt
from qarig.model_conformance.contract import Usage
from qarig.model_conformance.protocol.parser import NULL, Draft, ResponseParser, number, obj
from qarig.model_conformance.protocol.request import Json
from qarig.model_conformance.protocol.rules import RULES


def _mechanical_damage(call: Draft) -> str | None:
    """A model may write bad JSON by itself. Doubled or unfinished JSON is the server's doing."""
    text = call.text.strip()
    try:
        json.loads(text or "{}")
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return "go on after their end, as when they are sent twice or lost their start"
        if error.pos >= len(text) or error.msg.startswith("Unterminated"):
            return "break off, although the token limit was not reached"
        if not text.startswith("{") or text.count(text[:6]) > 1:
            return "lost or repeated their first fragments"
    except RecursionError:
        return None
    return None


def _calls(parser: ResponseParser) -> None:
    calls, rules = parser.calls, RULES[parser.dialect]
    cut = parser.stop == "max_tokens" or parser.at_limit
    for call in calls:
        parser.expect("tools.name", call.name, "a tool call has no name")
        if parser.dialect != "gemini":
            parser.expect("tools.id", call.id, "a tool call has no id")
        if "tools.arguments-json" in rules and not parser.invalidated("calls"):
            damage = None if cut and call is calls[-1] else _mechanical_damage(call)
            message = f"the arguments {excerpt(call.text)!r} {damage}" if damage else ""
            parser.expect("tools.arguments-json", not damage, message)
        bare = any(
            t.name == call.name and not t.schema.get("properties") for t in parser.request.tools
        )
        if (
            bare
            and "tools.arguments-empty" in rules
            and not cut
            and not parser.invalidated("calls")
        ):
            message = 'a call without arguments has "" for them, and not `{}`'
            parser.expect("tools.arguments-empty", call.text.strip(), message)
    if ids := [call.id for call in calls if call.id]:
        parser.expect("tools.id", len(set(ids)) == len(ids), "two calls have the same id")
    if "finish.tool-calls" not in rules or parser.invalidated("stop", "calls") or cut:
        return
    said = parser.stops.get(parser.raw_stop or "")
    # OpenAI itself says `stop` when the choice was forced.
    forced = parser.dialect == "chat" and parser.request.tool_choice != "auto"
    if calls and not forced:
        message = f"a reply with a tool call finishes with {parser.raw_stop!r}"
        parser.expect("finish.tool-calls", said == "tool_use", message)
    elif said == "tool_use":
        message = f"a reply without a tool call finishes with {parser.raw_stop!r}"
        parser.expect("finish.tool-calls", calls, message)


def _usage(parser: ResponseParser) -> None:
    usage, request = parser.usage, parser.request
    if request.with_usage and not parser.invalidated("usage"):
        asked = " despite `include_usage`" if parser.dialect == "chat" and request.stream else ""
        parser.expect("usage.present", usage, f"the reply has no usage{asked}")
    if usage is None or parser.invalidated("usage"):
        return
    counted = usage.prompt_tokens > 0 and (usage.output_tokens > 0 or not parser.text)
    parser.expect("usage.sums", counted, f"tokens were used, but none are counted: {usage}")
    message = f"a count is negative, or more is cached than was sent: {usage}"
    if parser.expect("usage.sums", min(vars(usage).values()) >= 0, message):
        # Some servers count the end-of-turn token on top.
        visible = usage.output_tokens - parser.reasoning_tokens
        message = f"{visible} tokens were written under a limit of {request.limit}"
        parser.expect("limit.honoured", visible <= request.limit + 2, message)


def check_reply(parser: ResponseParser) -> None:
    """Call it once, after the last byte of a reply that reported no error."""
    if not parser.invalidated("stop"):
        stop = parser.raw_stop
        message = f"unknown stop reason {stop!r}" if stop else "the stop reason is never set"
        parser.expect("finish.present", stop in parser.stops, message)
    _calls(parser)
    _usage(parser)
    if not (text := parser.text).isascii() or "\ufffd" in text:
        message = "the reply holds U+FFFD or half a surrogate pair, and the prompt had none"
        # JSON may carry the halves of a pair in two deltas, and clients join them.
        joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        parser.expect("text.replacement", "\ufffd" not in joined, message)


def read_openai_usage(parser: ResponseParser, usage: Json, sent: str, written: str) -> None:
    """Chat and Responses differ only in the names of the two counts."""
    wanted = dict.fromkeys((sent, written, "total_tokens"), int)
    details = dict.fromkeys((f"{sent}_details", f"{written}_details"), (dict, NULL))
    parser.fields("the usage", usage, rule="usage.sums", **wanted, **details)
    prompt, output, total = (number(usage.get(name)) for name in wanted)
    cached = obj(usage.get(f"{sent}_details"))
    read, write = number(cached.get("cached_tokens")), number(cached.get("cache_write_tokens"))
    reasoning = number(obj(usage.get(f"{written}_details")).get("reasoning_tokens"))
    parser.reasoning_tokens = reasoning
    # Only what was not read from the cache can have been written to it.
    write = min(write, max(prompt - read, 0))
    parser.usage = Usage(
        input_tokens=prompt - read - write,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=write,
    )
    if reasoning:
        inside = reasoning <= output and total != prompt + output + reasoning
        message = f"`{written}` ({output}) leaves out the {reasoning} reasoning tokens"
        if not parser.expect("usage.reasoning", inside, message):
            return
    message = f"`total_tokens` is {total}, not {prompt} + {output}"
    parser.expect("usage.sums", total == prompt + output, message)


def openai_error_problem(body: Json) -> str | None:
    error = obj(body.get("error"))
    if isinstance(error.get("message"), str) and error["message"]:
        return None
    return 'the error is not `{"error": {"message": "..."}}`'
