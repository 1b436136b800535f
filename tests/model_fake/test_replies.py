"""A reply can be anything that a real model can say."""

import dataclasses
import json
import re
import ssl

import httpx
import pytest

from qarig.core import UsageError
from qarig.model_fake import FakeModel, Reply, Thinking, ToolCall
from qarig.model_fake.dialects.chat import CHAT
from qarig.model_fake.dialects.gemini import GEMINI
from qarig.model_fake.dialects.messages import MESSAGES
from qarig.model_fake.dialects.responses import RESPONSES
from qarig.model_fake.recording.rules import joined

DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, GEMINI)}
CALL = ToolCall(name="get_weather", fragments=['{"days": 12', "50}"], id="mine")


def received(raw, dialect, **options):
    """The blocks that arrived, and the stop reason."""
    events = raw.events(raw.post(dialect, stream=True, **options))
    blocks = [(block.kind, block.text) for block in joined(DIALECTS[dialect].absorb(events))]
    return blocks, next(filter(None, map(DIALECTS[dialect].ending, events)), None)


def test_any_order_of_blocks(raw, fake_model, dialect):
    fake_model.rule(Reply(blocks=["before", CALL, Thinking(text="Hm."), "after"]))
    blocks, _ = received(raw, dialect)
    assert [kind for kind, _ in blocks] == ["text", "call", "thinking", "text"]
    assert json.loads(blocks[1][1]) == {"days": 1250}
    assert fake_model.journal[0].answer.calls[0].id == "mine"


@pytest.mark.parametrize(
    ("after", "text", "arguments"),
    [
        ("inside_text", "one two", None),
        ("text", "one two three four", None),
        ("call_name", "one two three four", ""),
        ("inside_arguments", "one two three four", '{"days": 12'),
        ("arguments", "one two three four", '{"days": 1250}'),
    ],
)
def test_a_fault_is_placed_by_meaning(raw, fake_model, dialect, after, text, arguments):
    fake_model.rule(
        Reply(text="one two three four", tool_calls=[CALL], fault="truncate", after=after)
    )
    if dialect == "gemini":
        arguments = '{"days":1250}' if after == "arguments" else None
    call = [] if arguments is None else [("call", arguments)]
    assert received(raw, dialect) == ([("text", text), *call], None)


def test_a_place_that_the_reply_lacks_is_named(raw, fake_model):
    fake_model.rule(Reply(text="no call", fault="cut", after="call_name"))
    assert "needs a reply with a call" in raw.post("chat", stream=True).text


@pytest.mark.parametrize(
    ("stop", "words"),
    [
        ("max_tokens", "length max_output_tokens max_tokens MAX_TOKENS"),
        ("content_filter", "content_filter content_filter refusal SAFETY"),
        ("RECITATION", "content_filter content_filter refusal RECITATION"),
        ("brand_new", "brand_new " * 4),
    ],
)
def test_a_stop_reason_is_sent_in_each_vendors_word(raw, fake_model, stop, words):
    fake_model.rule(Reply(text="x", stop=stop))
    assert [received(raw, dialect)[1] for dialect in DIALECTS] == words.split()


@pytest.mark.parametrize(
    ("dialect", "key", "fragments"),
    [
        ("chat", "arguments", ["", "{}"]),
        ("responses", "delta", ["{}"]),
        ("messages", "partial_json", [""]),
    ],
)
def test_a_call_without_arguments_streams_as_the_vendors_do(
    raw, fake_model, dialect, key, fragments
):
    fake_model.rule(ToolCall(name="now", arguments={}))
    assert re.findall(f'"{key}":"(.*?)"', raw.post(dialect, stream=True).text) == fragments


@dataclasses.dataclass
class City:
    name: str


def test_a_function_or_an_object(raw, fake_model):
    fake_model.script(lambda request: request.text.upper(), City("Bern"), lambda _: [1], {"a": 1})
    assert [raw.say("hi") for _ in range(4)] == ["HI", '{"name":"Bern"}', "[1]", '{"a":1}']


def test_a_function_that_raises_fails_the_test(raw):
    with FakeModel(verify=False) as raw.fake:
        raw.fake.rule(lambda request: 1 / 0)
        assert raw.post("chat").status_code == 400
        with pytest.raises(AssertionError, match="ZeroDivisionError"):
            raw.fake.verify()
        with pytest.raises(UsageError, match="only one of"):
            raw.fake.rule({"text": "a", "blocks": ["b"]})


def test_only_a_tool_that_carries_the_answer_is_called_unasked(raw, fake_model):
    fake_model.configure(allowed_tools=[], answer_tools=True)

    def reply(*names):
        schema = {"type": "object", "properties": {"answer": {"description": "any"}}}
        tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]
        response = raw.post("chat", "echo:Hi", extra={"tools": tools, "tool_choice": "required"})
        return response.json()["choices"][0]["message"]

    assert "tool_calls" not in reply("purge", "pay")
    (call,) = reply("purge", "final_answer")["tool_calls"]
    assert call["function"] == {"name": "final_answer", "arguments": '{"answer":"Hi"}'}


def test_the_quick_chat_stream_has_the_same_bytes_as_the_general_one(raw, fake_model):
    quick = raw.build("chat", stream=True)[1]
    del quick["stream_options"]
    raw.build = lambda *_, **__: ("/v1/chat/completions", quick)
    fake_model.rule(Reply(text='a "b"\n é'), times=1)
    fake_model.rule(Reply(text='a "b"\n é', drip=0.0001))
    first, second = (re.sub(r'chatcmpl-\w+|"created":\d+', "", raw.post("chat").text) for _ in "12")
    assert first == second


def test_tls_is_trusted_through_the_variables_alone():
    with FakeModel(tls=True) as fake:
        env = fake.env()
        url = f"{env['OPENAI_BASE_URL']}/models"
        trust = ssl.create_default_context(cafile=env["NODE_EXTRA_CA_CERTS"])
        assert url.startswith("https://")
        assert httpx.get(url, verify=trust).status_code == 200
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx.get(url)
