"""The generated requests: valid, complete, shrunk, and one finding for one cause."""

import itertools
import random
import shlex
import sys

import httpx
import pytest

from qarig.core import UsageError
from qarig.model_conformance.defects import client_requests
from qarig.model_conformance.defects.edits import INPUT_KEYS, TOTAL_KEYS, change, fail, remove
from qarig.model_conformance.defects.relay import Relay, relay_with
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.arrival import Loss, losses
from qarig.model_conformance.grammar.builder import RequestBuilder, Thought
from qarig.model_conformance.grammar.feature import covering_pairs, shrink
from qarig.model_conformance.grammar.profiles import PROFILES
from qarig.model_conformance.grammar.schemas import schema_change
from qarig.model_conformance.grammar.shapes import shapes
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_fake import Reply

GATEWAY = shlex.join([sys.executable, "-m", "qarig.model_conformance.defects.gateways"])


def features_of(dialect):
    return [feature for feature in FEATURES.values() if dialect in feature.only]


def test_every_pair_that_can_stand_together_is_covered():
    features = features_of("messages")
    combinations = list(covering_pairs(features, random.Random(3)))
    met = {frozenset(p) for each in combinations for p in itertools.combinations(each, 2)}
    assert met == {
        frozenset(p) for p in itertools.combinations(features, 2) if p[0].fits_with(p[1])
    }
    assert combinations == list(covering_pairs(features, random.Random(3)))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_strict_fake_takes_each_combination_and_nothing_is_lost(fake_model, dialect):
    fake_model.configure(allowed_tools=[])
    thoughts, target = {}, DIALECTS[dialect]
    url = target.base(fake_model.url) + target.path(EndpointRequest("m", [], stream=False))
    with httpx.Client(headers=target.headers("k")) as client:
        for hidden, text in ((False, "A thought."), (True, "")):
            fake_model.rule(Reply(thinking=text, text="Done."), times=1)
            client.post(url, json=RequestBuilder(dialect, "").finish("m"))
            thoughts[hidden] = Thought(text, fake_model.journal[-1].answer.blocks[0].signature)
        for features in covering_pairs(features_of(dialect), random.Random(5)):
            request = RequestBuilder(dialect, "salt", thoughts=thoughts)
            for feature in features:
                feature.write(request)
            response = client.post(url, json=request.finish("m"), headers=request.headers)
            assert response.status_code == 200, response.text
            assert losses(request.expected, dialect, fake_model.journal[-1]) == []


def hoisted(body):
    return {"messages": sorted(body["messages"], key=lambda m: m["role"] != "system")}


def one_call_at_a_time(body):
    question, said, *results = body["messages"]
    steps = [said | {"tool_calls": [call]} for call in said["tool_calls"]]
    by_id = {result["tool_call_id"]: result for result in results}
    pairs = [(step, by_id[step["tool_calls"][0]["id"]]) for step in steps]
    return {"messages": [question, *itertools.chain(*pairs)]}


@pytest.mark.parametrize(
    ("feature", "edit", "lost"),
    [
        ("`temperature`", lambda _: {"temperature": 0.3499999940395355}, []),
        (
            "`temperature`",
            lambda _: {"temperature": 0.3},
            [Loss("`temperature` is dropped or changed", content=False)],
        ),
        (
            "a `system` message after a user's",
            hoisted,
            [
                Loss(
                    "system text inside the conversation arrives before the user's text, "
                    "which it followed"
                )
            ],
        ),
        (
            "parallel calls and their results",
            one_call_at_a_time,
            [Loss("parallel calls arrive as separate steps", content=False)],
        ),
    ],
)
def test_a_change_on_the_way_is_judged_by_what_it_means(fake_model, feature, edit, lost):
    FEATURES[feature].write(request := RequestBuilder("chat", "salt"))
    body, headers = request.finish("m"), DIALECTS["chat"].headers("k")
    url = f"{fake_model.url}/v1/chat/completions"
    httpx.post(url, json=body | edit(body), headers=headers).raise_for_status()
    assert losses(request.expected, "chat", fake_model.journal[-1]) == lost


def test_a_feature_needs_only_earlier_ones_and_a_profile_only_its_dialects():
    names = list(FEATURES)
    assert all(names.index(n) < names.index(f.name) for f in FEATURES.values() for n in f.needs)
    for profile in PROFILES:
        for feature in map(FEATURES.get, profile.features):
            assert profile.dialect in feature.only
            assert not feature.gateway_only


@pytest.mark.parametrize("seed", range(5))
async def test_shrinking_leaves_just_the_cause(seed):
    cause = set(random.Random(seed).sample(range(14), 1 + seed % 3))

    async def fails(parts):
        return cause <= set(parts)

    assert await shrink(range(14), fails) == sorted(cause)


PLACE = {"type": "object", "properties": {"a": {"type": "string"}}}
REFERRING = {"properties": {"p": {"$ref": "#/$defs/P"}}, "$defs": {"P": PLACE}}


@pytest.mark.parametrize(
    ("sent", "arrived", "said"),
    [
        (REFERRING, {"properties": {"p": PLACE}}, None),
        (REFERRING, {"properties": REFERRING["properties"]}, "`$defs`"),
        ({"type": ["string", "null"]}, {"type": "string", "nullable": True}, None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, {"type": "string"}, "`type`"),
        (PLACE, PLACE | {"required": ["a"]}, "was optional"),
    ],
)
def test_a_schema_may_be_spelled_anew_but_not_changed(sent, arrived, said):
    found = schema_change(sent, arrived, to_google=False)
    assert said in found if said else found is None


async def test_a_dropped_prompt_is_proved_although_the_model_is_weak(check, fake_model):
    fake_model.rule("Hm.")
    defect = client_requests.defects["a `developer` item is dropped"]
    async with relay_with(defect, fake_model.url).listen() as url:
        _, findings = await check("responses.text.system", url=url, model="m")
    assert findings["responses.text.system"].causes == [
        "a `developer` message: system text is dropped"
    ]


@pytest.mark.parametrize(
    "hide",
    [
        lambda exchange: remove(exchange.body, "usage"),
        lambda exchange: change(exchange.body, (*INPUT_KEYS, *TOTAL_KEYS), int, lambda _: 9),
    ],
    ids=["no usage", "constant usage"],
)
async def test_without_a_count_there_is_no_proof(check, fake_model, hide):
    async with Relay(fake_model.url, after=hide).listen() as url:
        report, _ = await check("chat.text.system", url=url, model="m")
    assert report.counts == {"inconclusive": 1}


async def test_only_a_whole_capability_may_be_refused(check, fake_model):
    async def outcome(refused):
        def refuse(exchange):
            if exchange.request_contains(refused):
                fail(exchange, 400)

        async with Relay(fake_model.url, after=refuse).listen() as url:
            return (await check("chat.media.image", url=url, model="m"))[0].results[0].outcome

    assert [await outcome("image/"), await outcome("image/jpeg")] == ["skip", "fail"]


@pytest.mark.parametrize("streams_only", [True, False])
async def test_a_server_that_fails_every_request_of_a_kind_gets_one_finding(
    check, fake_model, streams_only
):
    fake_model.rule(Reply(error="server"), stream=streams_only or None)
    _, findings = await check(url=fake_model.url, api="chat", context_window=1000)
    assert findings.keys() == {"chat.text.reply"}
    assert streams_only or len(fake_model.journal) == 2


async def test_an_extension_is_a_warning_unless_its_client_is_named(check, fake_model):
    defect = client_requests.defects["a `system` entry gets a 400"]
    async with relay_with(defect, fake_model.url).listen() as url:
        ids = ("messages.request.extensions", "messages.client.*")
        report, findings = await check(*ids, url=url, model="m")
        named, _ = await check(url=url, model="m", client="claude-code")
    assert (report.exit_status, named.exit_status) == (0, 1)
    assert "as Claude Code sends it" in findings.pop(ids[0]).summary
    assert findings == {}
    table = report.run.conclusions
    assert table["Claude Code (messages)"].startswith("breaks: a `system` entry")
    assert table["LangChain (messages)"] == "works"
    assert [result.id for result in named.results] == ["messages.client.claude-code"]


async def test_a_client_is_shrunk_to_the_features_that_fail_together(check, fake_model):
    def refuse_both(exchange):
        if {"client_metadata", "tools[custom]"} <= shapes(exchange.request):
            fail(exchange, 400)

    async with Relay(fake_model.url, after=refuse_both).listen() as url:
        _, findings = await check(url=url, model="m", client="codex")
    summary = findings["responses.client.codex"].summary
    assert summary.startswith("`client_metadata` with a `custom` tool")
    assert summary.count(" with ") == 1


async def test_a_request_that_overflows_a_small_window_is_not_shrunk(check, fake_model):
    fake_model.configure(context_window=1000)
    _, findings = await check(url=fake_model.url, model="m", client="claude-code")
    summary = findings["messages.client.claude-code"].summary
    assert summary.startswith("a request with ")
    assert "too long" in summary
    assert 1 <= sum(exchange.status == 400 for exchange in fake_model.journal) <= 2


async def test_a_client_needs_its_dialect(check, fake_model):
    with pytest.raises(UsageError, match="codex speaks responses"):
        await check(url=fake_model.url, client="codex", api="chat")


async def test_a_plain_gateway_passes_and_its_headers_take_placeholders(check):
    report, findings = await check(start=GATEWAY, ready="port", api="messages")
    assert (report.exit_status, findings) == (0, {})
    start = f"{GATEWAY} 'the token limit is replaced'"
    headers = {"x-upstream": "{OPENAI_BASE_URL}"}
    _, findings = await check("chat.limit.honoured", start=start, ready="port", headers=headers)
    sent = findings["chat.limit.honoured"].evidence["request"]["headers"]["x-upstream"]
    assert sent.startswith("http://127.0.0.1:")


async def test_the_curl_line_trusts_the_same_certificates(check, tmp_path):
    from qarig.model_fake import FakeModel

    with FakeModel(tls=True) as fake:
        fake.rule(Reply(error="server"))
        bundle = fake.env()["SSL_CERT_FILE"]
        _, findings = await check("chat.text.reply", url=fake.url, ca_bundle=bundle)
    assert " --cacert " in findings["chat.text.reply"].curl
