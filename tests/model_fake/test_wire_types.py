"""Every healthy body and event fits the SDK's own types, with nothing coerced and nothing extra."""

import json

import anthropic
import openai
import pytest
from google.genai import types
from openai.types import chat, responses
from pydantic import TypeAdapter

from qarig.model_fake import Reply

TYPES = {
    "chat": (chat.ChatCompletion, chat.ChatCompletionChunk),
    "responses": (responses.Response, responses.ResponseStreamEvent),
    "messages": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
    "gemini": (types.GenerateContentResponse, types.GenerateContentResponse),
}
ADAPTERS = {name: [TypeAdapter(kind) for kind in kinds] for name, kinds in TYPES.items()}
CASES = {
    "text": {},
    "tools": {"tools": True, "text": "Both Paris and Rome."},
    "thinking": {"tools": True, "think": True},
    "cut text": {"limit": 2},
    "cut arguments": {"tools": True, "limit": 2},
    "refusal": {"text": "refuse"},
    "empty": {"text": "nothing"},
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_replies(raw, fake_model, dialect, case, stream):
    fake_model.rule(Reply(refusal="No."), text="refuse")
    fake_model.rule(Reply(fault="empty"), text="nothing")
    response = raw.post(dialect, stream=stream, **CASES[case])
    assert response.status_code == 200
    payloads = raw.events(response) if stream else [response.json()]
    assert payloads
    for payload in payloads:
        ADAPTERS[dialect][stream].validate_json(json.dumps(payload), strict=True, extra="forbid")


def test_models(http, fake_model):
    def listed(path, **headers):
        return http.get(fake_model.url + path, headers=headers).json()

    for kind, entry in [
        (openai.types.Model, listed("/v1/models")["data"][0]),
        (anthropic.types.ModelInfo, listed("/v1/models", **{"x-api-key": "k"})["data"][0]),
    ]:
        assert (
            kind.model_validate_json(json.dumps(entry), strict=True, extra="forbid").id == "fake-1"
        )


def test_gemini_streams_an_array_without_alt_sse(raw, http, fake_model):
    path, body = raw.build("gemini", "echo:a b", stream=True)
    chunks = http.post(fake_model.url + path.removesuffix("?alt=sse"), json=body).json()
    assert [c["candidates"][0]["content"]["parts"][0]["text"] for c in chunks] == ["a", " b", ""]
