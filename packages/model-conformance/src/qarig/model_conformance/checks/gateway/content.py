"""What arrives upstream, and what comes back."""

from typing import Any

from qarig.core import Checks, Finding, Skip
from qarig.core.sanitize import excerpt
from qarig.model_conformance.contract import NamedTool, SystemBlock, ToolCallBlock
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.harness.prompts import CLOCK, WEATHER, assistant, user, with_results
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.media import MEDIA_SAMPLES
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.parser import json_object, shown
from qarig.model_fake import Exchange, Reply, ToolCall

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))


def _same(response: RecordedResponse, exchange: Exchange, **pairs: tuple[object, object]) -> None:
    """Each pair is what was sent and what arrived."""
    upstream = {"upstream_path": exchange.path, "upstream_body": exchange.body}
    findings = []
    for key, (sent, arrived) in pairs.items():
        if sent != arrived:
            what = key.replace("_", " ")
            summary = f"{what}: {shown(sent, 150)} went in, {shown(arrived, 150)} arrived"
            findings.append(response.finding(summary, **upstream))
    if findings:
        raise Finding.first_of(findings)


@checks.must("gateway.request-text")
async def request_text(harness: GatewayHarness) -> None:
    """A system prompt or a turn that is dropped, reordered or garbled changes every answer."""
    texts = [f"first {harness.mark}", "second", f"third {prompts.FOREIGN}"]
    history = [user(texts[0]), assistant(texts[1]), user(texts[2])]
    response = await harness.send("conversation", history, system=[SystemBlock("Be brief.")])
    request = (exchange := harness.arrived(response)).request
    # A gateway may add text of its own, but must keep ours in its place.
    kept = [(m.role, t) for m in request.messages for b in m.blocks for t in texts if t in b.text]
    system = "Be brief." if "Be brief." in request.system else request.system
    _same(
        response,
        exchange,
        system_prompt=("Be brief.", system),
        turns=(list(zip(("user", "assistant", "user"), texts, strict=True)), kept),
    )


@checks.must("gateway.request-options")
async def request_options(harness: GatewayHarness) -> None:
    """A lost token limit, stop sequence or model alias changes cost and behaviour unseen."""
    stop = [] if harness.dialect.name == "responses" else ["HALT"]
    response = await harness.send("options", max_output_tokens=77, stop=stop)
    request = (exchange := harness.arrived(response)).request
    model = harness.settings.aliases.get(harness.model, request.model)
    _same(
        response,
        exchange,
        token_limit=(77, request.max_tokens),
        stop_sequences=(stop, request.stop),
        model=(model, request.model),
    )


@checks.must("gateway.request-tools")
async def request_tools(harness: GatewayHarness) -> None:
    """Tools, the choice among them, and calls with their results must arrive as they were sent."""
    call = ToolCallBlock("call_1", WEATHER.name, {"city": "Zürich"})
    history = with_results(harness.mark, [call])
    response = await harness.send(
        "tools", history, tools=[WEATHER, CLOCK], tool_choice=NamedTool(CLOCK.name)
    )
    request = (exchange := harness.arrived(response)).request
    calls = [b for m in request.messages for b in m.blocks if b.kind == "call"]
    offered = [
        (t.name, t.description, list(t.schema.get("properties", ())), t.schema.get("required"))
        for t in request.tools
    ]
    _same(
        response,
        exchange,
        tools=([(t.name, t.description, ["city"], ["city"]) for t in (WEATHER, CLOCK)], offered),
        tool_choice=([CLOCK.name], request.tool_names),
        call=([(call.name, call.arguments)], [(b.name, json_object(b.text)) for b in calls]),
        result=([True], [prompts.RESULT_MARK in block.text for block in request.results]),
    )


@checks.must("gateway.request-media")
async def request_media(harness: GatewayHarness) -> None:
    """An image or a document that is silently dropped makes the model answer about nothing."""
    accepted = False
    for sample in MEDIA_SAMPLES.values():
        harness.script_upstream(Reply())
        response = await harness.send(sample.name, [user(sample.block, harness.mark)], stream=False)
        if harness.arrivals() or response.status == 429 or not 400 <= (response.status or 0) < 500:
            exchange, accepted = harness.arrived(response), True
            if not sample.answered_by(exchange.request.prompt):
                raise response.finding(
                    f"{sample.name} did not arrive upstream", upstream_body=exchange.body
                )
    if not accepted:
        raise Skip("the gateway refuses every kind of media")


@checks.must("gateway.reply-text")
async def reply_text(harness: GatewayHarness) -> None:
    """The upstream's text and the reason that it ended must come back unchanged."""
    harness.script_upstream(Reply(text=f"One  two\n{prompts.FOREIGN} " + "word " * 20 + "end"))
    harness.upstream.configure(forms=["L01", "L03"])
    for stream, limit in ((False, 64), (True, 64), (True, 16)):
        response = await harness.send("text", stream=stream, max_output_tokens=limit)
        answer, parsed = harness.arrived(response).answer, response.require_reply("text", "stop")
        assert answer
        wanted = answer.joined("text"), "max_tokens" if answer.stop == "max_tokens" else "end_turn"
        if (got := (parsed.text, parsed.stop)) != wanted:
            raise response.finding(f"{excerpt(wanted)} came back as {excerpt(got)}")


@checks.must("gateway.reply-calls")
async def reply_calls(harness: GatewayHarness) -> None:
    """Parallel calls must come back apart and whole, also when the upstream interleaves them."""
    sent = [(WEATHER.name, {"city": "São Paulo"}), (CLOCK.name, {"city": 'Ho "Chi" Minh'})]
    harness.script_upstream(
        Reply(tool_calls=tuple(ToolCall(name=n, arguments=dict(a)) for n, a in sent))
    )
    for stream, forms in ((False, []), (True, []), (True, ["L09"])):
        harness.upstream.configure(forms=forms)
        what = "interleaved calls" if forms else "parallel calls"
        response = await harness.send(what, tools=[WEATHER, CLOCK], stream=stream)
        harness.arrived(response)
        # A rule that only these calls break is reported nowhere else.
        parsed = response.parsed if forms else response.require_reply("calls")
        if (got := [(c.name, c.arguments or c.text) for c in parsed.calls]) != sent:
            raise response.finding(f"{what} came back as {excerpt(got, 250)}")


@checks.must("gateway.reply-usage")
async def reply_usage(harness: GatewayHarness) -> None:
    """Clients bill by the upstream's counts, cached tokens included, and not by an estimate."""
    system = [SystemBlock(prompts.stable_prefix(harness.mark, 1500), cache=True)]
    for stream in (False, True):
        response = await harness.send("usage", system=system, stream=stream)
        answer, usage = harness.arrived(response).answer, response.require_reply("usage").usage
        assert answer
        wanted = (answer.usage.input, answer.usage.output, answer.usage.cache_read)
        got = usage and (usage.prompt_tokens, usage.output_tokens, usage.cache_read_tokens)
        if got != wanted:
            raise response.finding(f"(input, output, cached) was {wanted} upstream, and {got} here")


@checks.must("gateway.thinking", variants=("responses", "messages", "gemini"))
async def thinking(harness: GatewayHarness) -> None:
    """A dropped thinking block or signature makes the upstream refuse the agent's next step."""
    options: dict[str, Any] = prompts.THINKING | {"max_output_tokens": prompts.THINKING_TOKENS}
    for hidden in (False, True) if harness.dialect.name == "messages" else (False,):
        harness.script_upstream(Reply())
        response = await harness.send("thinking", hide_thinking=hidden, **options)
        exchange, parsed = harness.arrived(response, optional="thinking"), response.require_reply()
        if exchange.request.dialect != parsed.dialect:
            raise Skip(f"it goes upstream as {exchange.request.dialect}, whose signatures differ")
        if not exchange.answer or not (signature := exchange.answer.blocks[0].signature):
            raise response.finding(
                "the request for thinking did not arrive", upstream_body=exchange.body
            )
        if signature not in str([draft.vendor for draft in parsed.drafts]):
            what = "a thinking block with only a signature" if hidden else "the thinking signature"
            raise response.finding(f"{what} is dropped")
