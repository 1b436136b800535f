import base64

import pytest
from google import genai
from google.genai import errors, types
from pydantic import BaseModel, Field

from qarig.model_fake import Reply


@pytest.fixture
def client(fake_model):
    with genai.Client() as client:
        yield client


def test_stream_and_token_count(client):
    chunks = list(client.models.generate_content_stream(model="m", contents="echo:a b c"))
    assert "".join(chunk.text or "" for chunk in chunks) == "a b c"
    assert chunks[-1].candidates[0].finish_reason == "STOP"
    counted = client.models.count_tokens(model="m", contents="echo:a b c")
    assert counted.total_tokens == chunks[-1].usage_metadata.prompt_token_count


def test_automatic_tool_loop_replays_the_thought_signature(client, fake_model):
    def weather(city: str) -> str:
        return f"snow in {city}"

    config = {"tools": [weather], "thinking_config": {"include_thoughts": True}}
    chat = client.chats.create(model="m", config=config)
    assert "snow in Oslo" in chat.send_message("Weather in Oslo?").text
    assert any(b.signature for m in fake_model.journal[-1].request.messages for b in m.blocks)
    history = chat.get_history()[:3]
    history[1].parts[-1].thought_signature = None
    with pytest.raises(errors.ClientError, match="thought_signature"):
        client.models.generate_content(model="m", contents=history, config=config)


def test_media(client, blue_png, walnut_pdf):
    files = {"image/png": blue_png, "application/pdf": walnut_pdf, "text/plain": "UExVTQ=="}
    parts = [types.Part.from_bytes(data=base64.b64decode(v), mime_type=k) for k, v in files.items()]
    text = client.models.generate_content(model="m", contents=parts).text
    assert all(word in text for word in ("blue", "WALNUT", "PLUM"))


def test_structured_output(client):
    class Basket(BaseModel):
        fruit_names: list[str] = Field(min_length=2)
        weight: float | None

    config = {"response_mime_type": "application/json", "response_schema": Basket}
    assert (
        len(
            client.models.generate_content(
                model="m", contents="x", config=config
            ).parsed.fruit_names
        )
        == 2
    )


def test_typed_errors(client, fake_model):
    with pytest.raises(errors.ClientError, match="NOT_FOUND"):
        client.models.generate_content(model="does-not-exist", contents="x")
    fake_model.script(
        Reply(error="rate_limit"), Reply(error="overloaded"), Reply(fault="stream_error")
    )
    with pytest.raises(errors.ClientError, match="RESOURCE_EXHAUSTED"):
        client.models.generate_content(model="m", contents="x")
    with pytest.raises(errors.ServerError, match="UNAVAILABLE"):
        client.models.generate_content(model="m", contents="x")
    with pytest.raises(errors.ServerError, match="INTERNAL"):
        list(client.models.generate_content_stream(model="m", contents="x"))


def test_models(client):
    assert [model.name for model in client.models.list()] == ["models/fake-1"]


def test_vertex_path(fake_model):
    options = {"base_url": fake_model.url}
    with genai.Client(vertexai=True, api_key="k", http_options=options) as vertex:
        assert vertex.models.generate_content(model="m", contents="echo:v").text == "v"
    assert "/publishers/google/models/m:" in fake_model.journal[0].path
