import re

import anthropic
import httpx
import openai
import pytest

from qarig.model_fake.variations.catalog import VARIATIONS

VARIATIONS = VARIATIONS
DIALECTS = ["chat", "responses", "messages", "gemini"]
NAMED = {"tool_choice": {"type": "function", "function": {"name": "get_weather"}}}
CACHED = {"cache_control": {"type": "ephemeral"}}
CHANGING = re.compile(r'[0-9a-f]{20,}|"created(_at)?":\d+')


def transcript(raw, fake, dialect):
    """Status, header names and body of requests that together exercise every feature."""
    fake.reset()
    fake.rule({"error": "rate_limit"}, text="limited")
    fake.rule({"fault": "stream_error"}, text="broken")
    extra = {"chat": NAMED, "messages": {"thinking": {"type": "adaptive", "display": "omitted"}}}
    requests = [
        {"text": "Both Paris and Rome", "tools": True, "think": True, "limit": 2000},
        {"tools": True, "extra": extra.get(dialect)},
        {"tools": True, "limit": 2},
        {"text": "limited"},
        {"text": "broken"},
        {"extra": CACHED if dialect == "messages" else {"stream_options": None}},
    ]
    responses = [raw.post(dialect, stream=True, **request) for request in requests]
    return [(r.status_code, list(r.headers), CHANGING.sub("", r.text)) for r in responses]


def test_the_ids_are_complete():
    expected = [f"D{n:02}" for n in range(1, 42)] + [f"L{n:02}" for n in range(1, 20)]
    assert list(VARIATIONS) == expected


@pytest.mark.parametrize("name", VARIATIONS)
def test_each_changes_its_own_dialect_and_no_other(raw, fake_model, name):
    own = VARIATIONS[name].dialect or "chat"
    other = DIALECTS[DIALECTS.index(own) - 1]
    healthy = [transcript(raw, fake_model, dialect) for dialect in (own, other)]
    fake_model.configure(**{"defects" if name < "L" else "forms": [name]})
    # A split changes how the bytes arrive, not the bytes.
    assert (transcript(raw, fake_model, own) == healthy[0]) == (name == "L03")
    if VARIATIONS[name].dialect:
        assert transcript(raw, fake_model, other) == healthy[1]


def test_a_split_falls_inside_a_character(raw, fake_model):
    fake_model.configure(forms=["L03"])
    with raw.open("chat", "echo:你好") as response:
        assert any(piece.endswith("你".encode()[:1]) for piece in response.iter_raw())


@pytest.mark.parametrize(("accepted", "encoding"), [("gzip, br", "gzip"), ("identity", None)])
@pytest.mark.parametrize("stream", [False, True])
def test_only_a_client_that_accepts_gzip_gets_it(fake_model, accepted, encoding, stream):
    fake_model.configure(forms=["L19"])
    body = {"model": "m", "stream": stream, "messages": [{"role": "user", "content": "echo:hi"}]}
    url = f"{fake_model.url}/v1/chat/completions"
    response = httpx.post(url, json=body, headers={"accept-encoding": accepted})
    assert response.headers.get("content-encoding") == encoding
    assert '"content":"hi"' in response.text


@pytest.mark.parametrize("form", [name for name in VARIATIONS if name > "L" and name != "L12"])
def test_the_official_clients_read_every_legal_form(fake_model, form):
    fake_model.configure(forms=[form])
    request = {"model": "m", "messages": [{"role": "user", "content": "echo:你好 there"}]}
    with openai.OpenAI() as client:
        chunks = client.chat.completions.create(stream=True, **request)
        assert "".join(c.delta.content or "" for k in chunks for c in k.choices) == "你好 there"
    with anthropic.Anthropic() as client, client.messages.stream(max_tokens=9, **request) as stream:
        assert stream.get_final_text() == "你好 there"
