import anthropic
import pytest
from pydantic import BaseModel

from qarig.model_fake import Reply

BASE = {"model": "m", "max_tokens": 2000}


def user(content):
    return [{"role": "user", "content": content}]


@pytest.fixture
def client(fake_model):
    with anthropic.Anthropic(max_retries=0) as client:
        yield client


def test_text_stops_at_a_sequence_and_counts_agree(client):
    messages = user("Count from 1 to 9.")
    with client.messages.stream(messages=messages, stop_sequences=["4"], **BASE) as stream:
        assert "".join(stream.text_stream) == "1 2 3 "
        final = stream.get_final_message()
    assert (final.stop_reason, final.stop_sequence) == ("stop_sequence", "4")
    counted = client.messages.count_tokens(model="m", messages=messages)
    assert counted.input_tokens == final.usage.input_tokens


def test_thinking_tool_loop_and_its_signature(client, weather):
    settings = {
        "tools": [{"name": "weather", "input_schema": weather}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        **BASE,
    }
    with client.messages.stream(messages=user("Weather in Oslo?"), **settings) as stream:
        thought, call = stream.get_final_message().content
    assert call.input == {"city": "Oslo", "days": 2}

    def replay(*content):
        result = user([{"type": "tool_result", "tool_use_id": call.id, "content": "snow"}])
        history = [*user("Weather in Oslo?"), {"role": "assistant", "content": content}, *result]
        return client.messages.create(messages=history, **settings)

    assert "snow" in replay(thought, call).content[-1].text
    with pytest.raises(anthropic.BadRequestError, match="thinking block"):
        replay(call)
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        replay(thought.model_copy(update={"thinking": "Something else."}), call)


def test_media(client, blue_png, walnut_pdf):
    def block(kind, source, media_type, data):
        return {"type": kind, "source": {"type": source, "media_type": media_type, "data": data}}

    content = [
        block("image", "base64", "image/png", blue_png),
        block("document", "base64", "application/pdf", walnut_pdf),
        block("document", "text", "text/plain", "The word is PLUM."),
    ]
    text = client.messages.create(messages=user(content), **BASE).content[0].text
    assert all(word in text for word in ("blue", "WALNUT", "PLUM"))
    with pytest.raises(anthropic.BadRequestError, match="not a valid image/jpeg"):
        client.messages.create(
            messages=user([block("image", "base64", "image/jpeg", blue_png)]), **BASE
        )


def test_cache_is_written_then_read_and_never_overlaps(client):
    system = [{"type": "text", "text": "rule " * 4000, "cache_control": {"type": "ephemeral"}}]
    cold, warm = (
        client.messages.create(system=system, messages=user(text), **BASE).usage for text in "ab"
    )
    assert (cold.cache_creation_input_tokens, cold.cache_read_input_tokens) == (5000, 0)
    assert (warm.cache_creation_input_tokens, warm.cache_read_input_tokens) == (0, 5000)
    assert warm.input_tokens == cold.input_tokens < 20


def test_structured_output(client):
    class Fruit(BaseModel):
        name: str
        ripe: bool

    assert client.messages.parse(messages=user("x"), output_format=Fruit, **BASE).parsed_output.name


@pytest.mark.parametrize(
    ("kind", "status", "name"),
    [
        ("rate_limit", 429, "rate_limit_error"),
        ("overloaded", 529, "overloaded_error"),
        ("auth", 401, "authentication_error"),
        ("context_overflow", 400, "invalid_request_error"),
    ],
)
def test_typed_errors(client, fake_model, kind, status, name):
    fake_model.rule(Reply(error=kind))
    with pytest.raises(anthropic.APIStatusError) as raised:
        client.messages.create(messages=user("x"), **BASE)
    assert (raised.value.status_code, raised.value.body["error"]["type"]) == (status, name)


def test_an_error_inside_the_stream_raises(client, fake_model):
    fake_model.rule(Reply(fault="stream_error", error="overloaded"))
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        list(client.messages.create(messages=user("x"), stream=True, **BASE))


def test_models(client):
    assert [model.id for model in client.models.list()] == ["fake-1"]
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("does-not-exist")


def test_vertex_paths(fake_model):
    settings = {"region": "r", "project_id": "p", "access_token": "t"}
    with anthropic.AnthropicVertex(base_url=f"{fake_model.url}/v1", **settings) as vertex:
        with vertex.messages.stream(messages=user("echo:a b"), **BASE) as stream:
            assert stream.get_final_text() == "a b"
        assert vertex.messages.count_tokens(model="m", messages=user("a")).input_tokens
