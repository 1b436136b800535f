"""Bedrock, judged by boto3 and by Anthropic's own client."""

import contextlib
import json

import anthropic
import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import EventStreamError

from qarig.model_fake import FakeModel, Reply, ToolCall

MODEL = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-v1:0"
HI = [{"role": "user", "content": [{"text": "hi"}]}]


@pytest.fixture
def client(fake_model, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    config = Config(retries={"total_max_attempts": 1})
    made = boto3.Session().client("bedrock-runtime", "us-east-1", config=config)
    with contextlib.closing(made):
        yield made


def test_a_streamed_tool_loop(client, fake_model, weather):
    tools = {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": weather}}}]}
    fake_model.script(Reply(thinking="Hm.", tool_calls=[ToolCall(name="get_weather")]), Reply())
    events = list(client.converse_stream(modelId=MODEL, messages=HI, toolConfig=tools)["stream"])
    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    (call,) = [
        e["contentBlockStart"]["start"]["toolUse"] for e in events if "contentBlockStart" in e
    ]
    call["input"] = json.loads("".join(d["toolUse"]["input"] for d in deltas if "toolUse" in d))
    assert (call["input"]["days"] >= 2, events[-2]["messageStop"]["stopReason"]) == (
        True,
        "tool_use",
    )
    result = {"toolUseId": call["toolUseId"], "content": [{"json": {"sky": "clear"}}]}
    history = [
        *HI,
        {"role": "assistant", "content": [{"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": result}]},
    ]
    with pytest.raises(client.exceptions.ValidationException, match="toolConfig"):
        client.converse(modelId=MODEL, messages=history)
    reply = client.converse(modelId=MODEL, messages=history, toolConfig=tools)
    assert "clear" in reply["output"]["message"]["content"][0]["text"]
    assert (reply["stopReason"], fake_model.journal[0].request.model) == ("end_turn", MODEL)
    assert fake_model.journal[0].has_key(fake_model.key)


def test_errors_before_and_inside_a_stream(client, fake_model):
    fake_model.script(Reply(error="rate_limit"), Reply(fault="stream_error", error="overloaded"))
    with pytest.raises(client.exceptions.ThrottlingException):
        client.converse(modelId=MODEL, messages=HI)
    stream = client.converse_stream(modelId=MODEL, messages=HI)["stream"]
    with contextlib.closing(stream), pytest.raises(EventStreamError, match="serviceUnavailable"):
        list(stream)


def test_anthropics_client_over_invoke_model(fake_model):
    request = {
        "model": MODEL,
        "max_tokens": 99,
        "messages": [{"role": "user", "content": "echo:a b"}],
    }
    with anthropic.AnthropicBedrock(aws_region="us-east-1", max_retries=0) as client:
        assert client.messages.create(**request).content[0].text == "a b"
        with client.messages.stream(**request) as stream:
            assert list(stream.text_stream) == ["a", " b"]
        fake_model.rule(Reply(error="rate_limit"))
        with pytest.raises(anthropic.RateLimitError):
            client.messages.create(**request)


def test_a_stream_is_recorded(client, fake_model, tmp_path):
    with FakeModel() as real:
        real.script(Reply(blocks=["On it.", ToolCall(name="now", arguments={})], stop="max_tokens"))
        fake_model.record(real.url, tmp_path / "saved.json")
        list(client.converse_stream(modelId=MODEL, messages=HI)["stream"])
    assert json.loads((tmp_path / "saved.json").read_text())["rules"][0]["reply"] == {
        "blocks": [{"text": "On it."}, {"name": "now", "arguments": {}}],
        "stop": "max_tokens",
    }
