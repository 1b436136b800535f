import base64
import io
import json

import httpx
import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from qarig.core import SSEReader

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 2}},
    "required": ["city", "days"],
}


class Raw:
    """One request in any dialect, over plain HTTP."""

    def __init__(self, fake, client):
        self.fake, self.client = fake, client

    def build(self, dialect, text="hello", *, stream=False, tools=False, think=False, limit=None):
        user = [{"role": "user", "content": text}]
        tool = {"name": "get_weather", "description": "Weather", "parameters": WEATHER}
        if dialect == "chat":
            path, body = "/v1/chat/completions", {"messages": user, "max_tokens": limit}
            body["tools"] = [{"type": "function", "function": tool}] if tools else None
            body["reasoning_effort"] = "high" if think else None
            body["stream_options"] = {"include_usage": True} if stream else None
        elif dialect == "responses":
            path, body = "/v1/responses", {"input": user, "max_output_tokens": limit}
            body["tools"] = [{"type": "function", **tool}] if tools else None
            body["reasoning"] = {"effort": "high", "summary": "auto"} if think else None
        elif dialect == "messages":
            path, body = "/v1/messages", {"messages": user, "max_tokens": limit or 2000}
            body["tools"] = [{"name": "get_weather", "input_schema": WEATHER}] if tools else None
            body["thinking"] = {"type": "enabled", "budget_tokens": 1024} if think else None
        else:
            method = "streamGenerateContent?alt=sse" if stream else "generateContent"
            config = {"maxOutputTokens": limit}
            config["thinkingConfig"] = {"includeThoughts": True} if think else None
            body = {"contents": [{"role": "user", "parts": [{"text": text}]}]}
            body["tools"] = [{"functionDeclarations": [tool]}] if tools else None
            return f"/v1beta/models/fake-1:{method}", {**body, "generationConfig": config}
        body |= {"model": "fake-1", "stream": stream}
        return path, {key: value for key, value in body.items() if value is not None}

    def post(self, dialect, text="hello", *, extra=None, headers=None, **options):
        path, body = self.build(dialect, text, **options)
        return self.client.post(self.fake.url + path, json=body | (extra or {}), headers=headers)

    def open(self, dialect, text="hello", **options):
        path, body = self.build(dialect, text, stream=True, **options)
        return self.client.stream("POST", self.fake.url + path, json=body)

    def say(self, text, **extra):
        response = self.post("chat", text, extra=extra)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]["content"]

    @staticmethod
    def events(response):
        found = SSEReader().feed(response.content)
        return [json.loads(event.data) for event in found if event.data != "[DONE]"]


@pytest.fixture(scope="session")
def http():
    with httpx.Client(timeout=30, trust_env=False) as client:
        yield client


@pytest.fixture
def raw(fake_model, http):
    return Raw(fake_model, http)


@pytest.fixture(params=["chat", "responses", "messages", "gemini"])
def dialect(request):
    return request.param


@pytest.fixture
def weather():
    return WEATHER


@pytest.fixture(scope="session")
def blue_png():
    Image.new("RGB", (8, 8), (10, 20, 240)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.fixture(scope="session")
def walnut_pdf():
    def table(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    font = table(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = table(Font=table(F1=font))
    content.set_data(b"BT /F1 12 Tf 20 100 Td (WALNUT) Tj ET")
    page.replace_contents(content)
    writer.write(file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()
