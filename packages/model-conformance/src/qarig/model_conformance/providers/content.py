"""Adapter checks on healthy replies. In fixture mode they also read what the adapter sent."""

import secrets
from dataclasses import replace
from typing import Any

from qarig.core import Finding, Inconclusive, Observed, Skip
from qarig.model_conformance import contract as c
from qarig.model_conformance import prompts
from qarig.model_conformance.media import SAMPLES_BY_KIND, MediaSample
from qarig.model_conformance.parameters import check_declared_parameters, thinking_replay_params
from qarig.model_conformance.prompts import CLOCK, WEATHER, user, with_results
from qarig.model_conformance.providers.rig import CHECKS, Rig, text_of
from qarig.model_fake import Reply, ToolCall

_THINKING_TOKENS = 8000


def _missed(rig: Rig, summary: str) -> Exception:
    """The fake model always obeys, so there a wrong answer is the adapter's. A real one may not."""
    sent = rig.sent()
    return Finding(summary, sent=sent.body) if sent else Inconclusive(summary)


def _calls(reply: c.MessageComplete) -> list[c.ToolCallBlock]:
    return [block for block in reply.content if isinstance(block, c.ToolCallBlock)]


@CHECKS.must("provider.model-info")
async def model_info(rig: Rig) -> Observed:
    """Hosts size prompts and offer features by what `list_models` says."""
    if isinstance(rig.models, Exception):
        raise Finding(f"list_models raised {type(rig.models).__name__}: {rig.models}")
    if not all(isinstance(model, c.ModelInfo) for model in rig.models):
        raise Finding("list_models must return ModelInfo objects")
    ids = [model.id for model in rig.models]
    if ids.count(rig.target.model) != 1 or len(set(ids)) < len(ids):
        raise Finding(f"{rig.target.model} must be listed, and each id only once", listed=ids)
    for model in rig.models:
        if not (model.name and 0 < model.max_output_tokens <= model.context_window):
            raise Finding(f"{model.id} needs a name, and an output limit within its context window")
    return Observed(f"{len(ids)} listed")


@CHECKS.must("provider.parameters")
async def parameters(rig: Rig) -> None:
    """Hosts build settings forms from the declarations, and trust that a value is passed on."""
    if not rig.target.plugin or rig.target.contract < 2:
        raise Skip("parameters are declared in contract version 2")
    keys = {parameter.key: parameter.schema for parameter in rig.info.parameters}
    try:
        check_declared_parameters(rig.target.plugin, rig.models)  # type: ignore[arg-type]
    except AssertionError as error:
        raise Finding(str(error)) from None
    if rig.fake and keys.get("temperature", {}).get("type") == "number":
        value = (keys["temperature"]["minimum"] * 3 + keys["temperature"]["maximum"]) / 4
        await rig.reply(prompts.PLAIN, params={"temperature": value})
        if f"'temperature': {value}" not in str(getattr(rig.sent(), "body", "")):
            raise _missed(rig, "the declared `temperature` is not sent")


@CHECKS.must("provider.text")
async def text(rig: Rig) -> None:
    """The plainest request must come back as its text, ending with `end_turn`."""
    reply = await rig.reply(f"Repeat after me: {prompts.FOREIGN}")
    said = text_of(reply.content)
    if said != prompts.FOREIGN and (rig.fake or not said.strip()):
        raise _missed(rig, f"the text {prompts.FOREIGN!r} came back as {said!r:.100}")
    if reply.stop_reason != "end_turn":
        raise _missed(rig, f"a finished reply stops with {reply.stop_reason!r}")


@CHECKS.must("provider.event-order")
async def event_order(rig: Rig) -> None:
    """Hosts show the deltas and store the one `MessageComplete`, so the two must agree."""
    call = await rig.call(rig.request(prompts.PLAIN))
    if call.error or call.hung:
        raise Inconclusive("not judged: see provider.text")
    if strange := [event for event in call.events if not isinstance(event, c.Event)]:
        raise call.blame(f"{strange[0]!r:.100} is not an event of the contract")
    count = sum(isinstance(event, c.MessageComplete) for event in call.events)
    if count != 1 or not call.complete or call.events[-1] is not call.complete:
        raise call.blame(f"MessageComplete must come once and last, but came {count} times")
    for delta, block in ((c.TextDelta, c.TextBlock), (c.ThinkingDelta, c.ThinkingBlock)):
        shown, stored = text_of(call.events, delta), text_of(call.complete.content, block)
        if shown != stored:
            raise call.blame(
                f"the deltas give {shown!r:.100}, but the message holds {stored!r:.100}"
            )


def _check_usage(rig: Rig, usage: c.Usage) -> None:
    if min(vars(usage).values()) < 0 or not usage.prompt_tokens or not usage.output_tokens:
        raise Finding(f"a count is negative, or zero although tokens were used: {usage}")
    if rig.fake and (answer := rig.fake.journal[-1].answer):
        wanted = (answer.usage.input, answer.usage.output, answer.usage.cache_read)
        if (got := (usage.prompt_tokens, usage.output_tokens, usage.cache_read_tokens)) != wanted:
            raise Finding(f"(all input, output, cache read) is {got}, but upstream said {wanted}")


@CHECKS.must("provider.usage")
async def usage(rig: Rig) -> None:
    """Hosts add the counts up for cost and for context, so they must be right and not overlap."""
    _check_usage(rig, (await rig.reply(prompts.PLAIN)).usage)


@CHECKS.must("provider.caching")
async def caching(rig: Rig) -> Observed:
    """A cacheable prefix must be read from the cache, and then not be counted as input too."""
    if not rig.target.expect.caching:
        raise Skip("the target does not expect caching")
    prefix = prompts.stable_prefix(secrets.token_hex(8), rig.target.cache_prefix_tokens)
    system = [c.SystemBlock(prefix, cache=True)]
    await rig.reply(prompts.PLAIN, system=system)
    warm = (await rig.reply(prompts.PLAIN, system=system)).usage
    if not warm.cache_read_tokens:
        raise Finding("a repeated prefix is not reported as a cache read", usage=warm)
    if warm.input_tokens >= warm.cache_read_tokens > rig.target.cache_prefix_tokens // 2:
        raise Finding("`input_tokens` also counts the cached tokens", usage=warm)
    _check_usage(rig, warm)
    return Observed(f"{warm.cache_read_tokens} tokens read")


@CHECKS.must("provider.system")
async def system(rig: Rig) -> None:
    """Every system block must reach the model, in order, as system text."""
    blocks = [c.SystemBlock("You are terse.", cache=True), c.SystemBlock("Always say BANANA.")]
    reply = await rig.reply("Good morning.", system=blocks)
    if sent := rig.sent():
        if not 0 <= sent.system.find(blocks[0].text) < sent.system.find(blocks[1].text):
            raise _missed(rig, f"the system blocks arrived as {sent.system!r:.200}")
    elif "banana" not in text_of(reply.content).lower():
        raise Inconclusive("the model did not follow the system prompt")


@CHECKS.must("provider.output-limit")
async def output_limit(rig: Rig) -> None:
    """A reply cut by its limit must say so, and must not pass off half a call as whole."""
    reply = await rig.reply(prompts.COUNT, max_output_tokens=16)
    if len(text_of(reply.content)) > 500:
        raise Finding("`max_output_tokens` is not passed on")
    if reply.stop_reason != "max_tokens":
        raise _missed(rig, f"a reply cut by the limit stops with {reply.stop_reason!r}")
    if rig.fake and rig.info.capabilities.tools:
        cut = await rig.reply(prompts.LONG_NOTE, tools=[prompts.NOTE], max_output_tokens=16)
        if cut.stop_reason != "max_tokens" or any(call.arguments for call in _calls(cut)):
            raise Finding("a call whose arguments were cut comes back as usable", reply=cut)


@CHECKS.must("provider.tool-round-trip")
async def round_trip(rig: Rig) -> None:
    """An agent needs each call whole, with its id, and must be able to send the results back."""
    rig.needs("tools")
    cities = [{"city": "São Paulo"}, {"city": "Tokyo"}]
    if rig.fake:
        calls = tuple(ToolCall(name=WEATHER.name, arguments=dict(city)) for city in cities)
        rig.fake.rule(Reply(tool_calls=calls), times=1)
    first = await rig.reply(prompts.TWO_TOOLS, tools=[WEATHER])
    got = _calls(first)
    if not got or (rig.fake and [call.arguments for call in got] != cities):
        raise _missed(rig, f"two calls were expected, but the reply has {got!r:.200}")
    if first.stop_reason != "tool_use" or len({call.id for call in got if call.id}) < len(got):
        raise Finding("calls need ids of their own, and the stop reason `tool_use`", reply=first)
    second = await rig.reply(with_results(prompts.TWO_TOOLS, first.content), tools=[WEATHER])
    if rig.fake and text_of(second.content).count(prompts.RESULT_MARK) != len(got):
        raise _missed(rig, "the tool results did not all reach the model")


@CHECKS.must("provider.tool-choice")
async def tool_choice(rig: Rig) -> None:
    """Hosts force a tool for structured output, and forbid tools to end a loop."""
    rig.needs("tools")
    cases: list[tuple[Any, str]] = [
        ("none", prompts.ONE_TOOL),
        ("required", prompts.NO_TOOL),
        (c.NamedTool(CLOCK.name), prompts.ONE_TOOL),
    ]
    for choice, prompt in cases:
        reply = await rig.reply(prompt, tools=[WEATHER, CLOCK], tool_choice=choice)
        names = {call.name for call in _calls(reply)}
        if isinstance(choice, c.NamedTool):
            obeyed = names == {choice.name}
        else:
            obeyed = bool(names) == (choice == "required")
        if not obeyed:
            raise Finding(f"under tool_choice {choice}, the calls are {sorted(names)}")


def _thinking_options(rig: Rig) -> dict[str, Any]:
    if not rig.target.expect.thinking:
        raise Skip("the target does not expect thinking")
    limit = min(_THINKING_TOKENS, rig.info.max_output_tokens)
    options = {"tools": [WEATHER], "max_output_tokens": limit}
    if rig.target.contract == 1:
        return {**options, "effort": "high"}
    return {**options, "params": thinking_replay_params(rig.info.parameters)}


def _signatures(rig: Rig) -> list[str]:
    messages = sent.messages if (sent := rig.sent()) else []
    return [b.signature for message in messages for b in message.blocks if b.signature]


@CHECKS.must("provider.thinking-replay")
async def thinking_replay(rig: Rig) -> None:
    """Thinking must come back with its vendor data, which the next step replays to that vendor."""
    options = _thinking_options(rig)
    first = await rig.reply(prompts.HARD, **options)
    if not any(isinstance(block, c.ThinkingBlock) for block in first.content):
        raise Finding("thinking is expected, but the reply has no thinking block", reply=first)
    if not _calls(first):
        raise _missed(rig, "the model called no tool")
    await rig.reply(with_results(prompts.HARD, first.content), **options)
    sent = rig.sent()
    if sent and sent.dialect != "chat" and not _signatures(rig):
        raise _missed(rig, "the replay holds no signature")


@CHECKS.must("provider.foreign-data")
async def foreign_data(rig: Rig) -> None:
    """After a switch of models, another vendor's data must be left out, or each request fails."""
    rig.fixture()
    first = await rig.reply(prompts.HARD, **_thinking_options(rig))
    content = [
        replace(block, vendor=c.VendorData("another-vendor", data.data))  # type: ignore[arg-type]
        if (data := getattr(block, "vendor", None))
        else block
        for block in first.content
    ]
    if content == list(first.content):
        raise Inconclusive("the reply had no vendor data")
    await rig.reply(with_results(prompts.HARD, content), tools=[WEATHER])
    if _signatures(rig):
        raise _missed(rig, "another vendor's data is replayed")


def _media(kind: str, sample: MediaSample) -> None:
    async def check(rig: Rig) -> None:
        rig.needs("vision" if kind == "image" else "documents")
        said = text_of((await rig.reply([user(sample.block, sample.question)])).content)
        if not sample.answered_by(said):
            raise _missed(rig, f"the answer about {sample.name} is {said!r:.100}")

    check.__doc__ = f"A block of {sample.media_type} must reach the model in its vendor's shape."
    CHECKS.must(f"provider.{kind}")(check)


for _kind, _sample in SAMPLES_BY_KIND.items():
    _media(_kind, _sample)
