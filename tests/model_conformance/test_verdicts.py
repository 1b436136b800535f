"""A pass is earned, no secret leaks, and a finding is ready to act on."""

import asyncio
import gzip
import itertools
import json
import shlex
import sys
import time
import tracemalloc
import zlib
from dataclasses import replace

import pytest

from qarig.core import run_selftest_case
from qarig.model_conformance import SUITE, HttpProvider, ProviderError
from qarig.model_conformance.defects.adapters import AdapterDefect
from qarig.model_conformance.defects.cases import all_cases
from qarig.model_conformance.defects.edits import remove, set_id
from qarig.model_conformance.defects.relay import Relay
from qarig.model_conformance.harness.findings import stable_finding
from qarig.model_conformance.protocol.encodings import BodyDecoder, UnreadableError
from qarig.model_fake import Reply

KEY = "Zq7madeUpKey/Wx9+Lm3Pv8Rt2Nc6Hy4Bd0Fs5Jk1Ga"
NOW_MS = int(time.time() * 1000)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(error="rate_limit", retry_after=0),
        Reply(error=503, retry_after=0),
        Reply(error="rate_limit", retry_after=600),
        Reply(fault="empty"),
    ],
    ids=["429", "503", "long wait", "empty"],
)
async def test_an_endpoint_that_never_replies_does_not_pass(check, fake_model, reply):
    fake_model.rule(reply)
    report, findings = await check(url=fake_model.url, api="chat")
    assert (report.exit_status, findings) == (3, {})
    assert report.unjudged[0].id == "chat.text.reply"


async def test_one_reply_earns_no_pass_for_a_rule(check, fake_model):
    fake_model.rule("fine", times=1)
    fake_model.rule(Reply(error="rate_limit", retry_after=0))
    report, _ = await check("chat.body.shape", url=fake_model.url)
    assert report.exit_status == 3


async def test_streams_that_all_fail_correctly_are_no_finding_and_no_pass(check, fake_model):
    fake_model.configure(forms=["L12"])
    report, findings = await check(url=fake_model.url)
    assert (report.exit_status, findings) == (3, {})


async def test_a_violation_of_an_unselected_rule_is_reported(check, fake_model):
    def error_as_success(exchange):
        exchange.events, exchange.body = None, {"error": {"message": "no"}}

    async with Relay(fake_model.url, after=error_as_success).listen() as url:
        _, findings = await check("chat.text.reply", "chat.http.completes", url=url, model="m")
    assert findings["chat.text.reply"].rule == "chat.errors.status"


def with_ids(fake_model, ids):
    return Relay(fake_model.url, after=lambda exchange: set_id(exchange, next(ids))).listen()


async def test_ids_from_the_clock_are_found_although_they_seldom_collide(check, fake_model):
    ids = (f"reply-{NOW_MS + number - number // 100}" for number in itertools.count())
    async with with_ids(fake_model, ids) as url:
        _, findings = await check("chat.connection.concurrent", url=url, model="m")
    assert f"the same id, 'reply-{NOW_MS + 99}'" in findings["chat.connection.concurrent"].summary


async def test_a_counter_that_starts_at_the_clock_passes_and_costs_no_check(check, fake_model):
    async with with_ids(fake_model, map(str, itertools.count(NOW_MS))) as url:
        report, findings = await check(url=url, api="chat", model="fake-1")
    assert (report.exit_status, findings) == (0, {})


@pytest.mark.parametrize(
    ("first", "budget"),
    [(NOW_MS, 50_000), (1, None), (1_000_000_000, None)],
    ids=["budget", "counter", "counter of ten digits"],
)
async def test_other_ids_or_a_budget_mean_no_further_requests(check, fake_model, first, budget):
    ids = map(str, itertools.count(first))
    async with with_ids(fake_model, ids) as url:
        report, _ = await check("chat.connection.concurrent", url=url, model="m", budget=budget)
    assert report.counts == {"pass": 1}
    assert int(next(ids)) - first < 12


async def test_a_request_beyond_the_budget_hides_no_finding_in_the_others(check, fake_model):
    async with with_ids(fake_model, itertools.repeat("same")) as url:
        _, findings = await check("chat.connection.concurrent", url=url, model="m", budget=400)
    assert "the same id, 'same'" in findings["chat.connection.concurrent"].summary
    assert not any("DRIFTWOOD" in exchange.request.prompt for exchange in fake_model.journal)


async def test_a_slow_stream_is_no_stall(check, fake_model):
    fake_model.rule(
        Reply(text="one two three four five six seven eight", drip=0.3), times=1, stream=True
    )
    report, _ = await check("chat.text.reply", url=fake_model.url, timeout=2)
    assert report.counts == {"pass": 1}


async def test_a_time_limit_keeps_the_findings_so_far(check, fake_model):
    fake_model.configure(defects=["D23"])
    fake_model.rule(Reply(fault="stall"), tool=True)
    report, findings = await check(url=fake_model.url, api="chat", time_limit=3)
    assert findings.keys() == {"chat.stream.terminator"}
    assert any("--time-limit" in result.summary for result in report.unjudged)


async def test_every_missing_field_is_a_cause_of_its_own(check, fake_model):
    async def causes(*fields):
        async with Relay(fake_model.url, after=lambda e: remove(e.body, *fields)).listen() as url:
            _, findings = await check("chat.body.shape", url=url, model="m")
        return set(findings["chat.body.shape"].causes)

    known = await causes("object")
    assert known < await causes("object", "role")
    assert known.isdisjoint(await causes("choices"))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("a request got 500: 'Shard east is down'", 'a request got 500: "It\'s gone"', True),
        ("a call's id changes to 'call_AbCdEf'", "a call's id changes to 'call_XyZ'", True),
        ("a request got 500: 'Down'", "a request got 400: 'Down'", False),
        ("it finishes with 'stop'", "it finishes with 'length'", False),
    ],
)
def test_a_cause_leaves_out_the_prose_of_the_target(one, other, same):
    assert (stable_finding(one).cause == stable_finding(other).cause) == same


@pytest.mark.parametrize(
    "case",
    [case for case in all_cases() if case.catches and not case.only and "gateway" not in case.name][
        ::25
    ],
    ids=lambda case: case.name,
)
async def test_causes_are_the_same_in_two_runs(case):
    runs = [await run_selftest_case(SUITE, case, seed=seed) for seed in (1, 2)]
    first, second = ([result.causes for result in run.report.results] for run in runs)
    assert first == second
    assert all(first)


@pytest.mark.parametrize("offset", range(150, 205, 9))
async def test_a_key_is_not_cut_in_two(check, fake_model, monkeypatch, tmp_path, offset):
    monkeypatch.setenv("QA_API_KEY", KEY)
    fake_model.rule(Reply(error="server", message=f"{'x' * offset} {KEY}"))
    _, findings = await check("chat.text.reply", url=fake_model.url)
    assert findings
    written = "".join(file.read_text() for file in (tmp_path / "run").glob("*.*"))
    assert KEY[:5] not in written


@pytest.mark.parametrize("check_id", ["chat.text.unicode", "gemini.cache.usage"])
async def test_the_curl_line_sends_the_same_request(check, fake_model, monkeypatch, check_id):
    monkeypatch.setenv("QA_API_KEY", KEY)
    monkeypatch.setenv("TEAM", "team-of-this-test")
    fake_model.configure(key=KEY)
    fake_model.rule(Reply(error="server"), prompt_regex="héllo|Handbook")
    _, findings = await check(check_id, url=fake_model.url, headers={"X-Team": "$TEAM"})
    finding = findings[check_id]
    ours = next(exchange for exchange in fake_model.journal if exchange.status == 500)
    assert KEY not in finding.curl
    assert "team-of-this-test" not in finding.curl
    fake_model.reset()
    curl = await asyncio.create_subprocess_shell(finding.curl, stdout=asyncio.subprocess.PIPE)
    await asyncio.wait_for(curl.communicate(), 30)
    (again,) = fake_model.journal
    assert (again.status, again.path, again.headers["x-team"]) == (
        200,
        ours.path,
        "team-of-this-test",
    )
    assert json.loads(again.body) == json.loads(ours.body)


ORPHANS_RESULTS = """
import asyncio, os
from qarig.model_conformance.defects.relay import Relay

def drop_the_call(exchange):
    turns = exchange.request.get("messages")
    if isinstance(turns, list):
        exchange.request["messages"] = [turn for turn in turns if "tool_calls" not in turn]

def hide_the_reason(exchange):
    if exchange.status == 400:
        exchange.status, exchange.body = 502, {"error": {"message": "upstream error"}}

async def main():
    relay = Relay(os.environ["ANTHROPIC_BASE_URL"], drop_the_call, hide_the_reason)
    async with relay.listen(int(os.environ["PORT"])):
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_a_finding_says_why_the_fake_refused_the_gateway(check, tmp_path):
    (script := tmp_path / "gateway.py").write_text(ORPHANS_RESULTS)
    ids = ("chat.tools.round-trip", "chat.tools.results", "chat.gateway.request-tools")
    _, findings = await check(*ids, start=shlex.join([sys.executable, str(script)]), ready="port")
    (finding,) = findings.values()
    assert "the fake model refused the target's request: 400" in finding.summary
    assert finding.evidence["request"]["url"].endswith("/v1/chat/completions")


def bomb():
    packer = zlib.compressobj(9, zlib.DEFLATED, 31)
    first, more = (
        packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12"
    )
    return gzip.compress(first + more * 399)


def test_the_size_limit_holds_through_stacked_encodings():
    body, decoder = bomb(), BodyDecoder({"content-encoding": "gzip, gzip"}, 8 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(UnreadableError, match="8 MiB"):
            sum(map(len, decoder.feed(body)))
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_stacked_encodings_are_undone_however_they_are_cut(size):
    text = b"0123456789" * 30_000
    body = gzip.compress(zlib.compress(zlib.compress(text, wbits=-15)))
    decoder = BodyDecoder({"content-encoding": "deflate, Deflate,gzip"}, 1 << 20)
    pieces = [p for i in range(0, len(body), size) for p in decoder.feed(body[i : i + size])]
    assert b"".join(pieces) == text


async def test_no_client_of_ours_inflates_a_bomb(check, fake_model):
    def answer_with_a_bomb(exchange):
        exchange.events, exchange.body = None, bomb()
        exchange.reply_headers["content-encoding"] = "gzip, gzip"

    async with Relay(fake_model.url, after=answer_with_a_bomb).listen() as url:
        _, findings = await check("chat.text.reply", url=url, model="m")
        provider = HttpProvider("chat", url, "k")
        with pytest.raises(ProviderError, match="16 MiB"):
            await provider.list_models()
        await provider.aclose()
    assert "32 MiB" in findings["chat.text.reply"].summary


@pytest.mark.parametrize("broken", ["endpoint", "adapter"])
async def test_a_key_that_is_streamed_in_pieces_is_redacted(check, fake_model, monkeypatch, broken):
    monkeypatch.setenv("QA_API_KEY", KEY)
    fake_model.rule(Reply(text=f"The key is {KEY} indeed"))
    if broken == "endpoint":
        fake_model.configure(defects=["D23"])
        _, findings = await check("chat.stream.terminator", url=fake_model.url)
    else:
        silent = AdapterDefect(complete=lambda reply: replace(reply, content=[])).target
        _, findings = await check("provider.event-order", url=fake_model.url, provider=silent)
    (finding,) = findings.values()
    shown = finding.model_dump_json()
    assert "[REDACTED]" in str(finding.evidence["stream"])
    assert not any(KEY[start : start + 4] in shown for start in range(len(KEY) - 3))
