import json
import math

import openai
import pytest
from pydantic import BaseModel, Field

from qarig.model_fake import Reply


class Trip(BaseModel):
    city: str
    days: int = Field(ge=3)
    stops: list[str]
    note: str | None


def user(content):
    return [{"role": "user", "content": content}]


@pytest.fixture
def client(fake_model):
    with openai.OpenAI(max_retries=0) as client:
        yield client


def test_chat_stream_helper_assembles_text_and_usage(client):
    with client.chat.completions.stream(
        model="any", messages=user("echo:你好, one two"), stream_options={"include_usage": True}
    ) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta" and event.delta]
        final = stream.get_final_completion()
    assert deltas == ["你好,", " one", " two"]
    assert final.usage.completion_tokens == 3
    assert final.usage.total_tokens == final.usage.prompt_tokens + 3


def test_chat_parallel_tool_loop(client):
    messages = user("Plan for both Paris and Tokyo.")
    tools = [openai.pydantic_function_tool(Trip)]
    with client.chat.completions.stream(model="m", messages=messages, tools=tools) as stream:
        message = stream.get_final_completion().choices[0].message
    assert [call.function.parsed_arguments.city for call in message.tool_calls] == [
        "Paris",
        "Tokyo",
    ]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": f"sunny-{number}"}
        for number, call in enumerate(message.tool_calls)
    ]
    final = client.chat.completions.create(
        model="m", messages=[*messages, message, *results], tools=tools
    )
    assert "sunny-0" in final.choices[0].message.content
    assert "sunny-1" in final.choices[0].message.content


def test_structured_output_parses(client):
    chat = client.chat.completions.parse(model="m", messages=user("go"), response_format=Trip)
    assert chat.choices[0].message.parsed.days >= 3
    assert client.responses.parse(model="m", input="go", text_format=Trip).output_parsed.stops


def test_chat_reads_media(client, blue_png, walnut_pdf):
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{walnut_pdf}"}
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{blue_png}"}},
        {"type": "file", "file": file},
    ]
    text = (
        client.chat.completions.create(model="m", messages=user(parts)).choices[0].message.content
    )
    assert "blue" in text
    assert "WALNUT" in text


def test_responses_reads_media(client, blue_png, walnut_pdf):
    pdf = f"data:application/pdf;base64,{walnut_pdf}"
    parts = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{blue_png}"},
        {"type": "input_file", "filename": "a.pdf", "file_data": pdf},
    ]
    text = client.responses.create(model="m", input=user(parts)).output_text
    assert "blue" in text
    assert "WALNUT" in text


def test_responses_thinking_is_verified_on_replay(client, weather):
    settings = {
        "model": "m",
        "tools": [{"type": "function", "name": "weather", "parameters": weather}],
        "reasoning": {"effort": "high", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
    }
    with client.responses.stream(input="Weather in Oslo?", **settings) as stream:
        thought, call = stream.get_final_response().output
    assert thought.summary[0].text
    assert json.loads(call.arguments) == {"city": "Oslo", "days": 2}
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "snow"}
    history = [*user("Weather in Oslo?"), thought, call, result]
    assert "snow" in client.responses.create(input=history, **settings).output_text
    thought.encrypted_content = thought.encrypted_content[::-1]
    with pytest.raises(openai.BadRequestError, match="signature"):
        client.responses.create(input=history, **settings)


def test_responses_continue_from_a_stored_one(client):
    first = client.responses.create(model="m", input="My name is Ada.")
    second = client.responses.create(
        model="m", input="What is my name?", previous_response_id=first.id
    )
    assert "Ada" in second.output_text
    counted = client.responses.input_tokens.count(model="m", input="My name is Ada.")
    assert counted.input_tokens == first.usage.input_tokens
    with pytest.raises(openai.BadRequestError, match="nothing is stored"):
        client.responses.create(model="m", input="hi", previous_response_id="resp_0")


def test_refusal(client, fake_model):
    fake_model.rule(Reply(refusal="I will not."))
    with client.chat.completions.stream(model="m", messages=user("x")) as stream:
        assert stream.get_final_completion().choices[0].message.refusal == "I will not."
    with client.responses.stream(model="m", input="x") as stream:
        assert stream.get_final_response().output[0].content[0].refusal == "I will not."


@pytest.mark.parametrize(
    ("kind", "error", "code"),
    [
        ("rate_limit", openai.RateLimitError, "rate_limit_exceeded"),
        ("auth", openai.AuthenticationError, "invalid_api_key"),
        ("context_overflow", openai.BadRequestError, "context_length_exceeded"),
        ("server", openai.InternalServerError, None),
        (403, openai.PermissionDeniedError, None),
    ],
)
def test_typed_errors(client, fake_model, kind, error, code):
    fake_model.rule(Reply(error=kind, retry_after=7))
    with pytest.raises(error) as raised:
        client.chat.completions.create(model="m", messages=user("x"))
    assert raised.value.code == code
    assert raised.value.response.headers["retry-after"] == "7"
    assert raised.value.request_id


def test_an_error_inside_the_stream_raises(client, fake_model):
    fake_model.rule(Reply(fault="stream_error"))
    with pytest.raises(openai.APIError, match="server had an error"):
        list(client.chat.completions.create(model="m", messages=user("x"), stream=True))
    with pytest.raises(openai.APIError, match="server had an error"):
        list(client.responses.create(model="m", input="x", stream=True))


def test_models(client):
    assert [model.id for model in client.models.list()] == ["fake-1"]
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="gpt-does-not-exist", messages=user("x"))


def test_embeddings_are_deterministic_and_near_for_shared_words(client):
    texts = ["red apple pie", "red apple tart", "quantum field theory"]
    packed = [d.embedding for d in client.embeddings.create(model="e", input=texts).data]
    plain = client.embeddings.create(model="e", input=texts[0], encoding_format="float")
    assert plain.data[0].embedding == packed[0]
    assert math.hypot(*packed[0]) == pytest.approx(1)
    assert math.dist(packed[0], packed[1]) < math.dist(packed[0], packed[2])
    assert (
        len(client.embeddings.create(model="e", input=[1, 2], dimensions=8).data[0].embedding) == 8
    )


def test_azure_paths(fake_model):
    with openai.AzureOpenAI(api_version="2025-04-01-preview") as azure:
        chat = azure.chat.completions.create(model="my-deployment", messages=user("echo:a"))
        assert (chat.model, chat.choices[0].message.content) == ("my-deployment", "a")
        assert azure.responses.create(model="d", input="echo:b").output_text == "b"
        assert azure.embeddings.create(model="d", input="c").data


async def test_async_client_under_pytest_asyncio(fake_model):
    async with openai.AsyncOpenAI() as client:
        assert (await client.responses.create(model="m", input="echo:hi")).output_text == "hi"
