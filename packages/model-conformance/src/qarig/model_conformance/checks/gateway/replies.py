"""What comes back of each reply that an upstream can give."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from qarig.core import Blocked, Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_conformance.checks.endpoint.text import plain
from qarig.model_conformance.checks.endpoint.tools import bare_call, one_tool
from qarig.model_conformance.contract import SystemBlock
from qarig.model_conformance.grammar import replies
from qarig.model_conformance.grammar.feature import shrink
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.findings import one_finding
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.rules import RULES
from qarig.model_fake import Reply

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))
_MOST_CAUSES = 12
Verdicts = dict[tuple[str, ...], Finding | Blocked]


async def _reported_rules(harness: GatewayHarness, case: Sequence[str]) -> set[tuple[str, str]]:
    """The violations that the scenarios show too. The rules' own checks report those."""
    await plain(harness)
    if replies.has_call(case):
        await one_tool(harness)
        await bare_call(harness)
    return {
        (v.rule, r.finding_for(v).cause or "")
        for r in harness.responses
        for v in r.parsed.violations
    }


async def _fault(harness: GatewayHarness, case: Sequence[str]) -> Finding | Blocked | None:
    known, dialect = harness.shared.setdefault("broken rules", {}), harness.dialect.name
    if (key := replies.has_call(case)) not in known:
        known[key] = await _reported_rules(harness, case)
    harness.script_upstream(replies.reply_of(case))
    harness.upstream.configure(forms=[replies.FORMS[n] for n in case if n in replies.FORMS])
    name = ", ".join(case) or replies.TEXT
    try:
        response = await harness.send(
            f"upstream: {name}",
            stream=replies.UNSTREAMED not in case,
            tools=prompts.TOOLS if replies.has_call(case) else (),
            stop=[replies.STOP_SEQUENCE] * (replies.STOP in case),
            max_output_tokens=16 if replies.LIMIT in case else 2000,
        )
    except Blocked as blocked:
        if not blocked.blocker:
            raise
        return blocked
    finally:
        harness.upstream.configure(forms=())
    exchange, parsed, subject = harness.arrived(response), response.parsed, f"the reply ({name})"
    if response.overdue:
        raise response.finding(f"{subject}: {response.error_text}")
    if response.status != 200 or parsed.error:
        return response.finding(f"{subject} becomes an error, {response.error_text}")
    for violation in parsed.violations:
        finding = response.finding_for(violation)
        garbles = {"text", "calls", "stop"} & set(violation.invalidates)
        if not garbles and any(rule == violation.rule for rule, _ in known[key]):
            continue
        if (violation.rule, finding.cause) in known[key]:
            return Inconclusive.blocked_by(f"{dialect}.{violation.rule}", finding)
        if RULES[dialect][violation.rule].level == "must":
            return response.finding_for(violation, f"{subject}: ")
    if found := replies.difference(exchange, parsed):
        cause = f"the reply ({', '.join(map(replies.plainest, case))}): {found[0]}"
        return response.finding(f"{subject}: {found[0]}: {found[1]}").because(cause)
    return None


async def faults(harness: GatewayHarness, wanted: Callable[[Sequence[str]], bool]) -> Verdicts:
    """By the smallest case that shows it, each fault so far, after trying the wanted cases."""
    found: Verdicts = harness.shared.setdefault("reply faults", {})
    tried: dict[tuple[str, ...], Finding | Blocked | None] = harness.shared.setdefault("cases", {})

    async def fault(case: list[str]) -> Finding | Blocked | None:
        if tuple(case) not in tried:
            tried[tuple(case)] = await _fault(harness, case)
        return tried[tuple(case)]

    for case in filter(wanted, replies.cases(random.Random(harness.transport.run.seed))):
        explained = any(replies.explains(known, case) for known in found)
        if not explained and len(found) < _MOST_CAUSES and await fault(case):
            smallest = tuple(await shrink(case, fault))
            verdict = tried[smallest]
            assert verdict
            found[smallest] = verdict
    return found


async def _conclude(harness: GatewayHarness, *, calls: bool) -> Observed:
    found = await faults(harness, lambda case: calls or not replies.has_call(case))
    own = [verdict for case, verdict in found.items() if replies.has_call(case) == calls]
    if findings := [verdict for verdict in own if isinstance(verdict, Finding)]:
        raise one_finding(findings)
    if own:
        raise own[0]
    if simplest := found.get(()):
        text = f"{harness.dialect.name}.gateway.reply-text"
        raise Inconclusive.blocked_by(text, simplest) if isinstance(simplest, Finding) else simplest
    tried = [case for case in harness.shared["cases"] if replies.has_call(case) == calls]
    return Observed(count(len(tried), "case"))


@checks.must("gateway.reply-text")
async def reply_text(harness: GatewayHarness) -> Observed:
    """The upstream's text and the reason that it ended must come back unchanged."""
    return await _conclude(harness, calls=False)


@checks.must("gateway.reply-calls")
async def reply_calls(harness: GatewayHarness) -> Observed:
    """Calls must come back apart and whole, in any order with text and however they are sent."""
    return await _conclude(harness, calls=True)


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
