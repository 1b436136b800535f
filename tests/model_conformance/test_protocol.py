import json
import random

import httpx
import openai
import pytest

from qarig.core import SSEReader
from qarig.model_conformance.defects.relay import relay_with
from qarig.model_conformance.defects.response_format import defects
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_conformance.protocol.response import ResponseReader, retry_after

JUNK = [None, True, -1, 1.5, "", "x", [], [None], [{}], {}, {"type": []}]


def fetch(fake, name, *, stream):
    question = [prompts.user(f"{prompts.TWO_TOOLS} 你好")]
    request = EndpointRequest(
        "m", question, tools=[prompts.WEATHER], effort="high", max_output_tokens=2048, stream=stream
    )
    dialect = DIALECTS[name]
    return request, httpx.post(
        dialect.base(fake.url) + dialect.path(request), json=dialect.encode(request)
    )


def judge(name, request, real, pieces):
    response = ResponseReader(DIALECTS[name].parser(request), real.status_code, real.headers)
    for piece in pieces:
        response.feed(piece)
    response.finish()
    return response.parser


@pytest.mark.parametrize("name", DIALECTS)
def test_whole_and_byte_by_byte_read_alike(fake_model, name):
    fake_model.configure(forms=["L01", "L02"])
    request, real = fetch(fake_model, name, stream=True)
    whole = judge(name, request, real, [real.content])
    assert whole.violations == []
    assert [call.arguments for call in whole.calls] == [{"city": "Paris"}, {"city": "Tokyo"}]
    bytewise = judge(name, request, real, [bytes([byte]) for byte in real.content])
    assert (bytewise.violations, bytewise.content) == ([], whole.content)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_stream_cut_anywhere_is_never_clean(fake_model, name):
    request, real = fetch(fake_model, name, stream=True)
    for size in range(0, len(real.content) - 1, 37):
        assert judge(name, request, real, [real.content[:size]]).violations, size


@pytest.mark.parametrize("name", DIALECTS)
def test_a_body_behind_a_bom_is_not_taken_for_a_stream(fake_model, name):
    request, real = fetch(fake_model, name, stream=False)
    parser = judge(name, request, real, [b"\xef", b"\xbb\xbf", b"\n", real.content])
    assert (parser.violations, len(parser.calls)) == ([], 2)


def test_items_without_index_or_id_are_not_also_reported_for_their_content(fake_model):
    request, real = fetch(fake_model, "responses", stream=True)
    events = [json.loads(event.data) for event in SSEReader().feed(real.content)]
    # Both calls are done only after both were streamed.
    events[:-1] = sorted(events[:-1], key=lambda event: event["type"].endswith("item.done"))
    for number, event in enumerate(events):
        event |= {"output_index": None, "item_id": None, "sequence_number": number}
        event.get("item", {}).pop("id", None)
    pieces = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
    assert not judge("responses", request, real, pieces).broke("items.final")


def damage(value, rng):
    while isinstance(value, dict | list) and value:
        holder = value
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value[key] if rng.random() < 0.7 else None
    holder[key] = json.loads(json.dumps(rng.choice(JUNK)))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", DIALECTS)
def test_no_json_makes_a_machine_raise(fake_model, name, stream):
    request, real = fetch(fake_model, name, stream=stream)
    texts = [e.data for e in SSEReader().feed(real.content) if e.data[0] == "{"] or [real.text]
    rng, reported = random.Random(7), 0
    for _ in range(300):
        payloads = [json.loads(text) for text in texts if rng.random() < 0.97] or [{"a": 1}]
        for _ in range(3):
            damage(rng.choice(payloads), rng)
        form = "data: {}\n\n" if stream else "{}"
        parser = judge(name, request, real, [form.format(json.dumps(p)).encode() for p in payloads])
        assert isinstance(parser.content, list)
        reported += bool(parser.violations)
    assert reported > 150


async def test_the_sdk_really_doubles_what_the_warning_names(fake_model):
    defect = defects["every delta repeats the role"]
    relay = relay_with(defect, fake_model.url)
    async with relay.listen() as url, openai.AsyncOpenAI(base_url=f"{url}/v1") as client:
        messages = [{"role": "user", "content": "echo:a"}]
        async with client.chat.completions.stream(model="m", messages=messages) as stream:
            message = (await stream.get_final_completion()).choices[0].message
    assert message.role.startswith("assistantassistant")


def test_retry_after_in_every_form():
    assert retry_after({"retry-after": "3"}) == 3
    assert retry_after({"retry-after": "3", "retry-after-ms": "2500"}) == 2.5
    assert retry_after({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert retry_after({"retry-after": "soon"}) is None
