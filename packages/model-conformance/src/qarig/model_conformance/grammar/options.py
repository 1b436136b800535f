"""Features beside the conversation: limits, sampling, formats, thinking and cache marks."""

from functools import partial
from typing import Any

from qarig.model_conformance.grammar.builder import RequestBuilder
from qarig.model_conformance.grammar.conversation import OPENAI, PARTS, SYSTEM, TURNS
from qarig.model_conformance.grammar.expected import EVERY_UPSTREAM
from qarig.model_conformance.grammar.feature import Features
from qarig.model_conformance.grammar.history import RESULT
from qarig.model_conformance.grammar.tools import CODEX, STRING, TOOL
from qarig.model_conformance.protocol.request import Json

features = Features()
add = features.add
STREAM, TEMPERATURE, STOP = "a streamed reply", "`temperature`", "a stop sequence"
OUTPUT_SCHEMA = "a schema for the output"
CLAUDE_CODE = {"only": "messages", "sent_by": "Claude Code"}
_THINKING_LIMIT = 20_000
_THINKING_SLOTS = "limit forced temperature top_p top_k end"
_BETAS = (
    "claude-code-20250219,interleaved-thinking-2025-05-14,context-management-2025-06-27,"
    "per-turn-control-2026-07-01,mid-conversation-tool-changes-2026-07-01,"
    "thinking-token-count-2026-05-13,advanced-tool-use-2025-11-20,effort-2025-11-24"
)


@add(STREAM, "options")
def _(r: RequestBuilder) -> None:
    r.stream = True
    if r.dialect == "chat":
        r.options["stream_options"] = {"include_usage": True}


def _limit(field: str, r: RequestBuilder) -> None:
    r.limit, r.limit_field = 77, field or r.limit_field
    r.means("max_tokens", 77)


add("a token limit", "options", slots="limit")(partial(_limit, ""))
add("`max_completion_tokens`", "options", "a token limit", only="chat", slots="limit")(
    partial(_limit, "max_completion_tokens")
)


@add("`max_tokens` of 128,000", "extensions", slots="limit", **CLAUDE_CODE)
def _(r: RequestBuilder) -> None:
    r.limit = 128_000


def _sampling(key: str, value: float, upstreams: str, r: RequestBuilder) -> None:
    first, *rest = key.split("_")
    if r.dialect == "gemini":
        r.config |= r.keep(first + "".join(rest).title(), value, upstreams=upstreams)
    else:
        r.options |= r.keep(key, value, upstreams=upstreams)


add(TEMPERATURE, "options", capability="sampling parameters", slots="temperature")(
    partial(_sampling, "temperature", 0.35, EVERY_UPSTREAM)
)
for _name, _key, _value, _dialects in (
    ("`temperature: 0`", "temperature", 0, EVERY_UPSTREAM),
    ("`top_p`", "top_p", 0.85, EVERY_UPSTREAM),
    ("`top_k`", "top_k", 37, "messages gemini"),
    ("`seed`", "seed", 4711, "chat gemini"),
    ("`presence_penalty`", "presence_penalty", 0.25, "chat"),
    ("`frequency_penalty`", "frequency_penalty", 0.15, "chat"),
):
    add(_name, "options", TEMPERATURE, only=_dialects, slots=_key)(
        partial(_sampling, _key, _value, _dialects)
    )


@add("options that are null", "options", only=OPENAI, slots="temperature top_p stop")
def _(r: RequestBuilder) -> None:
    own = r.by_dialect(chat="stop", responses="previous_response_id")
    r.options |= dict.fromkeys(("temperature", "top_p", own))


def _stop(given: str | list[str], r: RequestBuilder) -> None:
    holder = r.config if r.dialect == "gemini" else r.options
    holder[r.by_dialect(chat="stop", messages="stop_sequences", gemini="stopSequences")] = given
    wanted = [given] if isinstance(given, str) else given
    r.means("stop", wanted, upstreams="chat messages gemini bedrock")


_STOPS: Any = {"only": "chat messages gemini", "slots": "stop"}
add(STOP, "options", capability="stop sequences", **_STOPS)(partial(_stop, ["HALT"]))
add("four stop sequences", "options", STOP, **_STOPS)(
    partial(_stop, ["\nObservation:", "</done>", "a, b ", "终"])
)
add("an empty list of stop sequences", "options", STOP, **_STOPS)(partial(_stop, []))
add("`stop` as a string", "options", STOP, only="chat", slots="stop")(partial(_stop, "HALT"))


@add(OUTPUT_SCHEMA, "options", capability="structured output", slots="format forced")
def _(r: RequestBuilder) -> None:
    schema = r.schema(fruit=STRING | {"enum": [r.word(), "pear"]}) | {"additionalProperties": False}
    r.expected.output_schema, r.limit = schema, max(r.limit, 64)
    form = {"name": "answer", "strict": True, "schema": schema}
    if r.dialect == "gemini":
        r.config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    elif r.dialect == "chat":
        r.options["response_format"] = {"type": "json_schema", "json_schema": form}
    else:
        holder = r.options.setdefault(r.by_dialect(messages="output_config", other="text"), {})
        holder["format"] = {"type": "json_schema"} | r.by_dialect(
            messages={"schema": schema}, other=form
        )


@add(
    "JSON mode",
    "options",
    only="chat responses gemini",
    capability="JSON mode",
    slots="format forced",
)
def _(r: RequestBuilder) -> None:
    r.say("user", r.text("user", " Answer in JSON.", counted=False))
    if r.dialect == "gemini":
        r.config["responseMimeType"] = "application/json"
    elif r.dialect == "chat":
        r.options["response_format"] = {"type": "json_object"}
    else:
        r.options.setdefault("text", {})["format"] = {"type": "json_object"}
    r.means("output_schema", {}, upstreams="chat responses gemini")


def _think(r: RequestBuilder) -> None:
    # With a fixed budget, Anthropic takes no open step that it did not think about.
    r.limit, r.ending = max(r.limit, _THINKING_LIMIT), "question"


@add("thinking", "options", capability="thinking", slots=_THINKING_SLOTS)
def _(r: RequestBuilder) -> None:
    _think(r)
    r.means("thinking", "shown", "hidden")
    if r.dialect == "gemini":
        r.config["thinkingConfig"] = r.keep("thinkingBudget", 1100) | {"includeThoughts": True}
    elif r.dialect == "messages":
        r.options["thinking"] = {"type": "enabled", **r.keep("budget_tokens", 1100)}
    elif r.dialect == "chat":
        r.options |= r.keep("reasoning_effort|effort", "low", upstreams=OPENAI)
    else:
        r.options["reasoning"] = r.keep("effort|reasoning_effort", "low", upstreams=OPENAI)


@add("adaptive thinking that is not shown", "options", slots=_THINKING_SLOTS, **CLAUDE_CODE)
def _(r: RequestBuilder) -> None:
    _think(r)
    r.means("thinking", "shown", "hidden")
    r.options |= r.keep("thinking", {"type": "adaptive", "display": "omitted"})


@add("thinking switched off", "options", only="messages", slots="limit")
def _(r: RequestBuilder) -> None:
    r.options["thinking"] = {"type": "disabled"}
    r.means("thinking", "off")


@add("`reasoning` with a summary and a context", "options", slots=_THINKING_SLOTS, **CODEX)
def _(r: RequestBuilder) -> None:
    _think(r)
    kept = r.keep("effort", "medium") | r.keep("summary", "auto") | r.keep("context", "all_turns")
    r.options["reasoning"] = kept


@add("an effort in `output_config`", "options", **CLAUDE_CODE)
def _(r: RequestBuilder) -> None:
    r.options.setdefault("output_config", {}).update(r.keep("effort", "medium"))


@add("`text.verbosity`", "extensions", **CODEX)
def _(r: RequestBuilder) -> None:
    r.options.setdefault("text", {}).update(r.keep("verbosity", "low"))


def _marked(r: RequestBuilder, block: Json, text: str, **more: str) -> Json:
    return block | r.keep("cache_control", {"type": "ephemeral", **more}, beside=text)


@add("a cache mark on the system prompt", "options", SYSTEM, only="messages", slots="mark-2")
def _(r: RequestBuilder) -> None:
    r.system += [_marked(r, r.part(text := r.text("system")), text), r.part(r.text("system"))]


@add("a cache mark on a tool, for an hour", "options", TOOL, only="messages", slots="mark-3")
def _(r: RequestBuilder) -> None:
    function = r.offer(r.schema())
    function |= _marked(r, {}, function["name"], ttl="1h")


@add("a cache mark on a user's text", "options", PARTS, only="messages", slots="mark-3")
def _(r: RequestBuilder) -> None:
    r.say("user", [_marked(r, r.part(text := r.text("user")), text)])


@add("a cache mark on an assistant's text", "options", TURNS, only="messages", slots="mark-4")
def _(r: RequestBuilder) -> None:
    r.say("assistant", [_marked(r, r.part(text := r.text("assistant")), text)])


@add("a cache mark on a result", "options", RESULT, only="messages", slots="mark-4")
def _(r: RequestBuilder) -> None:
    result = r.result(call := r.call())
    r.step([call], [_marked(r, result, result["content"])])


@add("a cache mark on a call", "options", RESULT, only="messages", slots="mark-1")
def _(r: RequestBuilder) -> None:
    call = r.call()
    call.wire = _marked(r, call.wire, call.word)
    r.step([call], [r.result(call)])


@add("Claude Code's beta header and query", "extensions", **CLAUDE_CODE)
def _(r: RequestBuilder) -> None:
    r.headers["anthropic-beta"], r.query = _BETAS, "?beta=true"
    r.expected.betas.append("interleaved-thinking-2025-05-14")


def _key_of_its_own(values: Json, r: RequestBuilder) -> None:
    for key, value in values.items():
        r.options |= r.keep(key, value)


def _extension(name: str, values: Json, **options: Any) -> None:
    add(name, "extensions", **options)(partial(_key_of_its_own, values))


_CLEAR = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
_SAFETY = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_ONLY_HIGH"}]
_extension("`metadata`", {"metadata": {"user_id": '{"session":"tide"}'}}, only="messages")
_extension("`user`", {"user": "tide"}, only=OPENAI)
_extension("`n: 1`", {"n": 1}, only="chat")
_extension("`prompt_cache_key`", {"prompt_cache_key": "tide"}, **CODEX)
_extension("`safetySettings`", {"safetySettings": _SAFETY}, only="gemini")
_extension(
    "`store: false` with encrypted reasoning",
    {"store": False, "include": ["reasoning.encrypted_content"]},
    **CODEX,
)


@add("`context_management`", "extensions", slots=_THINKING_SLOTS, **CLAUDE_CODE)
def _(r: RequestBuilder) -> None:
    # Anthropic takes this edit only with thinking and with the beta.
    r.headers.setdefault("anthropic-beta", "context-management-2025-06-27")
    r.options.setdefault("thinking", {"type": "adaptive"})
    _think(r)
    r.options |= r.keep("context_management", _CLEAR)


@add("`client_metadata`", "extensions", **CODEX)
def _(r: RequestBuilder) -> None:
    r.options["client_metadata"] = {"session_id": r.word()}


@add("an empty `include`", "options", only="responses")
def _(r: RequestBuilder) -> None:
    r.options.setdefault("include", [])
