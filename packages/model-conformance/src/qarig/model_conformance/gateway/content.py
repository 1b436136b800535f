"""What arrives upstream, and what comes back."""

from qarig.core import Finding, Skip
from qarig.model_conformance import prompts
from qarig.model_conformance.contract import NamedTool, SystemBlock, ToolCallBlock
from qarig.model_conformance.endpoint.probe import answered, blame
from qarig.model_conformance.endpoint.tools import THINKING_TOKENS
from qarig.model_conformance.gateway.link import CHECKS, Link
from qarig.model_conformance.media import MEDIA_SAMPLES
from qarig.model_conformance.prompts import CLOCK, WEATHER, assistant, user, with_results
from qarig.model_conformance.wire.reading import json_object
from qarig.model_fake import Exchange, Reply, ToolCall


def _same(exchange: Exchange, **pairs: tuple[object, object]) -> None:
    """Each pair is what was sent and what arrived."""
    for what, (sent, arrived) in pairs.items():
        if sent != arrived:
            summary = f"{what.replace('_', ' ')}: {sent!r:.150} went in, {arrived!r:.150} arrived"
            raise Finding(summary, upstream_path=exchange.path, upstream_body=exchange.body)


@CHECKS.must("gateway.request-text")
async def request_text(link: Link) -> None:
    """A system prompt or a turn that is dropped, reordered or garbled changes every answer."""
    texts = [f"first {link.mark}", "second", f"third {prompts.FOREIGN}"]
    history = [user(texts[0]), assistant(texts[1]), user(texts[2])]
    probe = await link.send("conversation", history, system=[SystemBlock("Be brief.")])
    request = (exchange := link.arrived(probe)).request
    # A gateway may add text of its own, but must keep ours in its place.
    kept = [(m.role, t) for m in request.messages for b in m.blocks for t in texts if t in b.text]
    system = "Be brief." if "Be brief." in request.system else request.system
    _same(
        exchange,
        system_prompt=("Be brief.", system),
        turns=(list(zip(("user", "assistant", "user"), texts, strict=True)), kept),
    )


@CHECKS.must("gateway.request-options")
async def request_options(link: Link) -> None:
    """A lost token limit, stop sequence or model alias changes cost and behaviour unseen."""
    stop = [] if link.session.dialect.name == "responses" else ["HALT"]
    probe = await link.send("options", max_output_tokens=77, stop=stop)
    request = (exchange := link.arrived(probe)).request
    model = link.session.settings.aliases.get(link.session.model, request.model)
    _same(
        exchange,
        token_limit=(77, request.max_tokens),
        stop_sequences=(stop, request.stop),
        model=(model, request.model),
    )


@CHECKS.must("gateway.request-tools")
async def request_tools(link: Link) -> None:
    """Tools, the choice among them, and calls with their results must arrive as they were sent."""
    call = ToolCallBlock("call_1", WEATHER.name, {"city": "Zürich"})
    history = with_results(link.mark, [call])
    probe = await link.send(
        "tools", history, tools=[WEATHER, CLOCK], tool_choice=NamedTool(CLOCK.name)
    )
    request = (exchange := link.arrived(probe)).request
    calls = [b for m in request.messages for b in m.blocks if b.kind == "call"]
    offered = [
        (t.name, t.description, list(t.schema.get("properties", ())), t.schema.get("required"))
        for t in request.tools
    ]
    _same(
        exchange,
        tools=([(t.name, t.description, ["city"], ["city"]) for t in (WEATHER, CLOCK)], offered),
        tool_choice=([CLOCK.name], request.tool_names),
        call=([(call.name, call.arguments)], [(b.name, json_object(b.text)) for b in calls]),
        result=([True], [prompts.RESULT_MARK in block.text for block in request.results]),
    )


@CHECKS.must("gateway.request-media")
async def request_media(link: Link) -> None:
    """An image or a document that is silently dropped makes the model answer about nothing."""
    accepted = False
    for sample in MEDIA_SAMPLES.values():
        link.will(Reply())
        probe = await link.send(sample.name, [user(sample.block, link.mark)], stream=False)
        if link.arrivals() or not 400 <= (probe.status or 0) < 500:
            exchange, accepted = link.arrived(probe), True
            if not sample.answered_by(exchange.request.prompt):
                raise Finding(f"{sample.name} did not arrive upstream", upstream_body=exchange.body)
    if not accepted:
        raise Skip("the gateway refuses every kind of media")


@CHECKS.must("gateway.reply-text")
async def reply_text(link: Link) -> None:
    """The upstream's text and the reason that it ended must come back unchanged."""
    link.will(Reply(text=f"One  two\n{prompts.FOREIGN} " + "word " * 20 + "end"))
    link.upstream.configure(forms=["L01", "L03"])
    for stream, limit in ((False, 64), (True, 64), (True, 16)):
        probe = await link.send("text", stream=stream, max_output_tokens=limit)
        answer, reading = link.arrived(probe).answer, answered(probe, "text", "stop")
        assert answer
        wanted = (
            answer.joined("text"),
            "max_tokens" if answer.stop == "max_tokens" else "end_turn",
        )
        if (reading.text, reading.stop) != wanted:
            raise blame(
                probe, f"{wanted!r:.200} came back as {(reading.text, reading.stop)!r:.200}"
            )


@CHECKS.must("gateway.reply-calls")
async def reply_calls(link: Link) -> None:
    """Parallel calls must come back apart and whole, also when the upstream interleaves them."""
    sent = [(WEATHER.name, {"city": "São Paulo"}), (CLOCK.name, {"city": 'Ho "Chi" Minh'})]
    link.will(Reply(tool_calls=tuple(ToolCall(name=n, arguments=dict(a)) for n, a in sent)))
    for stream, forms in ((False, []), (True, []), (True, ["L09"])):
        link.upstream.configure(forms=forms)
        what = "interleaved calls" if forms else "parallel calls"
        probe = await link.send(what, tools=[WEATHER, CLOCK], stream=stream)
        link.arrived(probe)
        # A rule that only these calls break is reported nowhere else.
        reading = probe.reading if forms else answered(probe, "calls")
        if (got := [(c.name, c.arguments or c.text) for c in reading.calls]) != sent:
            raise blame(probe, f"{what} came back as {got!r:.250}")


@CHECKS.must("gateway.reply-usage")
async def reply_usage(link: Link) -> None:
    """Clients bill by the upstream's counts, cached tokens included, and not by an estimate."""
    system = [SystemBlock(prompts.stable_prefix(link.mark, 1500), cache=True)]
    for stream in (False, True):
        probe = await link.send("usage", system=system, stream=stream)
        answer, usage = link.arrived(probe).answer, answered(probe, "usage").usage
        assert answer
        wanted = (answer.usage.input, answer.usage.output, answer.usage.cache_read)
        got = usage and (usage.prompt_tokens, usage.output_tokens, usage.cache_read_tokens)
        if got != wanted:
            raise blame(probe, f"(input, output, cached) was {wanted} upstream, and {got} here")


@CHECKS.must("gateway.thinking")
async def thinking(link: Link) -> None:
    """A dropped thinking block or signature makes the upstream refuse the agent's next step."""
    options = {
        "tools": [WEATHER],
        "params": {"thinking": "on"},
        "max_output_tokens": THINKING_TOKENS,
    }
    for hidden in (False, True) if link.session.dialect.name == "messages" else (False,):
        link.will(Reply())
        probe = await link.send("thinking", hide_thinking=hidden, **options)
        exchange, reading = link.arrived(probe, optional="thinking"), answered(probe)
        if exchange.request.dialect != reading.dialect:
            raise Skip(f"it goes upstream as {exchange.request.dialect}, whose signatures differ")
        if not exchange.answer or not (signature := exchange.answer.blocks[0].signature):
            raise Finding("the request for thinking did not arrive", upstream_body=exchange.body)
        if signature not in str([draft.vendor for draft in reading.drafts]):
            what = "a thinking block with only a signature" if hidden else "the thinking signature"
            raise blame(probe, f"{what} is dropped")
