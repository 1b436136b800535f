"""Adapter checks on healthy replies. In fixture mode they also read what the adapter sent."""

import secrets
from dataclasses import replace
from typing import Any

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.sanitize import excerpt
from qarig.model_conformance import contract as c
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.findings import stable_finding
from qarig.model_conformance.harness.prompts import CLOCK, WEATHER, user, with_results
from qarig.model_conformance.harness.provider import ProviderHarness, text_of
from qarig.model_conformance.media import SAMPLES_BY_KIND, MediaSample
from qarig.model_conformance.parameters import check_declared_parameters, thinking_replay_params
from qarig.model_fake import Reply, ToolCall

checks = Checks[ProviderHarness](timeout=None)
_THINKING_TOKENS = 8000


def _missed(harness: ProviderHarness, summary: str) -> Exception:
    """The fake model always obeys, so there a wrong answer is the adapter's. A real one may not."""
    sent = harness.sent()
    return stable_finding(summary, sent=sent.body) if sent else Inconclusive(summary)


def _calls(reply: c.MessageComplete) -> list[c.ToolCallBlock]:
    return [block for block in reply.content if isinstance(block, c.ToolCallBlock)]


@checks.must("provider.model-info")
async def model_info(harness: ProviderHarness) -> Observed:
    """Hosts size prompts and offer features by what `list_models` says."""
    if isinstance(harness.models, Exception):
        error = f"{type(harness.models).__name__}: {excerpt(str(harness.models))!r}"
        raise stable_finding(f"list_models raised {error}")
    if not all(isinstance(model, c.ModelInfo) for model in harness.models):
        raise Finding("list_models must return ModelInfo objects")
    ids = [model.id for model in harness.models]
    if ids.count(harness.target.model) != 1 or len(set(ids)) < len(ids):
        raise Finding(f"{harness.target.model} must be listed, and each id only once", listed=ids)
    for model in harness.models:
        if not (model.name and 0 < model.max_output_tokens <= model.context_window):
            raise Finding(f"{model.id} needs a name, and an output limit within its context window")
    return Observed(f"{len(ids)} listed")


@checks.must("provider.parameters")
async def parameters(harness: ProviderHarness) -> None:
    """Hosts build settings forms from the declarations, and trust that a value is passed on."""
    if not harness.target.plugin or harness.target.contract < 2:
        raise Skip("parameters are declared in contract version 2")
    keys = {parameter.key: parameter.schema for parameter in harness.info.parameters}
    try:
        check_declared_parameters(harness.target.plugin, harness.models)  # type: ignore[arg-type]
    except AssertionError as error:
        raise Finding.first_of(
            list(map(Finding, str(error).splitlines())), problems=str(error)
        ) from None
    if harness.fake and keys.get("temperature", {}).get("type") == "number":
        value = (keys["temperature"]["minimum"] * 3 + keys["temperature"]["maximum"]) / 4
        await harness.reply(prompts.PLAIN, params={"temperature": value})
        if f"'temperature': {value}" not in str(getattr(harness.sent(), "body", "")):
            raise _missed(harness, "the declared `temperature` is not sent")


@checks.must("provider.text")
async def text(harness: ProviderHarness) -> None:
    """The plainest request must come back as its text, ending with `end_turn`."""
    reply = await harness.reply(f"Repeat after me: {prompts.FOREIGN}")
    said = text_of(reply.content)
    if said != prompts.FOREIGN and (harness.fake or not said.strip()):
        raise _missed(harness, f"the text {prompts.FOREIGN!r} came back as {excerpt(said, 100)!r}")
    if reply.stop_reason != "end_turn":
        raise _missed(harness, f"a finished reply stops with {reply.stop_reason!r}")


@checks.must("provider.event-order")
async def event_order(harness: ProviderHarness) -> None:
    """Hosts show the deltas and store the one `MessageComplete`, so the two must agree."""
    call = await harness.call(harness.request(prompts.PLAIN))
    harness.require_available(call)
    if call.error or call.hung:
        raise call.blocked()
    if strange := [event for event in call.events if not isinstance(event, c.Event)]:
        raise call.finding(f"{excerpt(strange[0], 100)} is not an event of the contract")
    ends = [event for event in call.events if isinstance(event, c.MessageComplete)]
    if len(ends) != 1:
        raise call.finding(f"MessageComplete must come once, but came {len(ends)} times")
    if not call.complete or call.events[-1] is not call.complete:
        raise call.finding("an event follows MessageComplete")
    for delta, block in ((c.TextDelta, c.TextBlock), (c.ThinkingDelta, c.ThinkingBlock)):
        shown, stored = text_of(call.events, delta), text_of(call.complete.content, block)
        if shown != stored:
            summary = f"the deltas give {excerpt(shown, 100)!r}, but the message holds "
            raise call.finding(f"{summary}{excerpt(stored, 100)!r}")


def _check_usage(harness: ProviderHarness, usage: c.Usage) -> None:
    if min(vars(usage).values()) < 0 or not usage.prompt_tokens or not usage.output_tokens:
        raise Finding(f"a count is negative, or zero although tokens were used: {usage}")
    if harness.fake and (answer := harness.fake.journal[-1].answer):
        wanted = (answer.usage.input, answer.usage.output, answer.usage.cache_read)
        if (got := (usage.prompt_tokens, usage.output_tokens, usage.cache_read_tokens)) != wanted:
            raise Finding(f"(all input, output, cache read) is {got}, but upstream said {wanted}")


@checks.must("provider.usage")
async def usage(harness: ProviderHarness) -> None:
    """Hosts add the counts up for cost and for context, so they must be right and not overlap."""
    _check_usage(harness, (await harness.reply(prompts.PLAIN)).usage)


@checks.must("provider.caching")
async def caching(harness: ProviderHarness) -> Observed:
    """A cacheable prefix must be read from the cache, and then not be counted as input too."""
    if not harness.target.expect.caching:
        raise Skip("the target does not expect caching")
    prefix = prompts.stable_prefix(secrets.token_hex(8), harness.target.cache_prefix_tokens)
    system = [c.SystemBlock(prefix, cache=True)]
    await harness.reply(prompts.PLAIN, system=system)
    warm = (await harness.reply(prompts.PLAIN, system=system)).usage
    if not warm.cache_read_tokens:
        raise Finding("a repeated prefix is not reported as a cache read", usage=warm)
    if warm.input_tokens >= warm.cache_read_tokens > harness.target.cache_prefix_tokens // 2:
        raise Finding("`input_tokens` also counts the cached tokens", usage=warm)
    _check_usage(harness, warm)
    return Observed(f"{warm.cache_read_tokens} tokens read")


@checks.must("provider.system")
async def system(harness: ProviderHarness) -> None:
    """Every system block must reach the model, in order, as system text."""
    blocks = [c.SystemBlock("You are terse.", cache=True), c.SystemBlock("Always say BANANA.")]
    reply = await harness.reply("Good morning.", system=blocks)
    if sent := harness.sent():
        if not 0 <= sent.system.find(blocks[0].text) < sent.system.find(blocks[1].text):
            raise _missed(harness, f"the system blocks arrived as {excerpt(sent.system)!r}")
    elif "banana" not in text_of(reply.content).lower():
        raise Inconclusive("the model did not follow the system prompt")


@checks.must("provider.output-limit")
async def output_limit(harness: ProviderHarness) -> None:
    """A reply cut by its limit must say so, and must not pass off half a call as whole."""
    reply = await harness.reply(prompts.COUNT, max_output_tokens=16)
    if len(text_of(reply.content)) > 500:
        raise Finding("`max_output_tokens` is not passed on")
    if reply.stop_reason != "max_tokens":
        raise _missed(harness, f"a reply cut by the limit stops with {reply.stop_reason!r}")
    if harness.fake and harness.info.capabilities.tools:
        cut = await harness.reply(prompts.LONG_NOTE, tools=[prompts.NOTE], max_output_tokens=16)
        if cut.stop_reason != "max_tokens" or any(call.arguments for call in _calls(cut)):
            raise Finding("a call whose arguments were cut comes back as usable", reply=cut)


@checks.must("provider.tool-round-trip")
async def round_trip(harness: ProviderHarness) -> None:
    """An agent needs each call whole, with its id, and must be able to send the results back."""
    harness.needs("tools")
    cities = [{"city": "São Paulo"}, {"city": "Tokyo"}]
    if harness.fake:
        calls = tuple(ToolCall(name=WEATHER.name, arguments=dict(city)) for city in cities)
        harness.fake.rule(Reply(tool_calls=calls), times=1)
    first = await harness.reply(prompts.TWO_TOOLS, tools=[WEATHER])
    got = _calls(first)
    if not got or (harness.fake and [call.arguments for call in got] != cities):
        raise _missed(harness, f"two calls were expected, but the reply has {excerpt(got)}")
    if first.stop_reason != "tool_use" or len({call.id for call in got if call.id}) < len(got):
        raise Finding("calls need ids of their own, and the stop reason `tool_use`", reply=first)
    second = await harness.reply(with_results(prompts.TWO_TOOLS, first.content), tools=[WEATHER])
    if harness.fake and text_of(second.content).count(prompts.RESULT_MARK) != len(got):
        raise _missed(harness, "the tool results did not all reach the model")


@checks.must("provider.tool-choice")
async def tool_choice(harness: ProviderHarness) -> None:
    """Hosts force a tool for structured output, and forbid tools to end a loop."""
    harness.needs("tools")
    cases: list[tuple[Any, str]] = [
        ("none", prompts.ONE_TOOL),
        ("required", prompts.NO_TOOL),
        (c.NamedTool(CLOCK.name), prompts.ONE_TOOL),
    ]
    for choice, prompt in cases:
        reply = await harness.reply(prompt, tools=[WEATHER, CLOCK], tool_choice=choice)
        names = {call.name for call in _calls(reply)}
        if isinstance(choice, c.NamedTool):
            obeyed = names == {choice.name}
        else:
            obeyed = bool(names) == (choice == "required")
        if not obeyed:
            raise Finding(f"under tool_choice {choice}, the calls are {sorted(names)}")


def _thinking_options(harness: ProviderHarness) -> dict[str, Any]:
    if not harness.target.expect.thinking:
        raise Skip("the target does not expect thinking")
    limit = min(_THINKING_TOKENS, harness.info.max_output_tokens)
    options = {"tools": [WEATHER], "max_output_tokens": limit}
    if harness.target.contract == 1:
        return {**options, "effort": "high"}
    return {**options, "params": thinking_replay_params(harness.info.parameters)}


def _signatures(harness: ProviderHarness) -> list[str]:
    messages = sent.messages if (sent := harness.sent()) else []
    return [b.signature for message in messages for b in message.blocks if b.signature]


@checks.must("provider.thinking-replay")
async def thinking_replay(harness: ProviderHarness) -> None:
    """Thinking must come back with its vendor data, which the next step replays to that vendor."""
    options = _thinking_options(harness)
    first = await harness.reply(prompts.HARD, **options)
    if not any(isinstance(block, c.ThinkingBlock) for block in first.content):
        raise Finding("thinking is expected, but the reply has no thinking block", reply=first)
    if not _calls(first):
        raise _missed(harness, "the model called no tool")
    await harness.reply(with_results(prompts.HARD, first.content), **options)
    sent = harness.sent()
    if sent and sent.dialect != "chat" and not _signatures(harness):
        raise _missed(harness, "the replay holds no signature")


@checks.must("provider.foreign-data")
async def foreign_data(harness: ProviderHarness) -> None:
    """After a switch of models, another vendor's data must be left out, or each request fails."""
    harness.fixture()
    first = await harness.reply(prompts.HARD, **_thinking_options(harness))
    content = [
        replace(block, vendor=c.VendorData("another-vendor", data.data))  # type: ignore[arg-type]
        if (data := getattr(block, "vendor", None))
        else block
        for block in first.content
    ]
    if content == list(first.content):
        raise Skip("the adapter keeps no vendor data")
    await harness.reply(with_results(prompts.HARD, content), tools=[WEATHER])
    if _signatures(harness):
        raise _missed(harness, "another vendor's data is replayed")


def _media(kind: str, sample: MediaSample) -> None:
    async def check(harness: ProviderHarness) -> None:
        harness.needs("vision" if kind == "image" else "documents")
        said = text_of((await harness.reply([user(sample.block, sample.question)])).content)
        if not sample.answered_by(said):
            raise _missed(harness, f"the answer about {sample.name} is {excerpt(said, 100)!r}")

    check.__doc__ = f"A block of {sample.media_type} must reach the model in its vendor's shape."
    checks.must(f"provider.{kind}")(check)


for _kind, _sample in SAMPLES_BY_KIND.items():
    _media(_kind, _sample)
