import copy
import socket

import pytest

from qarig.core import wait_for_sync

CHAT = "/v1/chat/completions"
CALL = {"id": "c1", "type": "function", "function": {"name": "t", "arguments": "{}"}}
HI = {"role": "user", "content": "hi"}
ASKING = {"role": "assistant", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "x"}


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


def history(dialect, png):
    """A conversation with every kind of part."""
    url = f"data:image/png;base64,{png}"
    if dialect == "chat":
        image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
        result = {"role": "tool", "tool_call_id": "c1", "content": "x"}
        form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
        messages = [image, {"role": "assistant", "tool_calls": [CALL]}, result]
        return {"messages": messages, "response_format": form, "stop": ["x"], "n": 2}
    if dialect == "responses":
        image = {"role": "user", "content": [{"type": "input_image", "image_url": url}]}
        call = {"type": "function_call", "call_id": "c1", "name": "t", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c1", "output": "x"}
        choice = {"type": "function", "name": "get_weather"}
        return {"input": [image, call, result], "tool_choice": choice, "include": ["x"]}
    if dialect == "messages":
        source = {"type": "base64", "media_type": "image/png", "data": png}
        call = {"type": "tool_use", "id": "c1", "name": "t", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "c1", "content": "x"}
        contents = [{"type": "image", "source": source}, call, result]
        messages = [
            {"role": ("user", "assistant")[i % 2], "content": [c]} for i, c in enumerate(contents)
        ]
        return {"messages": messages, "tool_choice": {"type": "any"}, "system": "s"}
    parts = [
        {"inlineData": {"mimeType": "image/png", "data": png}},
        {"functionCall": {"name": "t", "args": {}}},
        {"functionResponse": {"name": "t", "response": {"a": 1}}},
    ]
    return {
        "contents": [{"role": ("user", "model")[i % 2], "parts": [p]} for i, p in enumerate(parts)]
    }


@pytest.mark.parametrize("lenient", [False, True])
def test_a_wrong_type_at_any_field_is_never_a_crash(raw, fake_model, dialect, blue_png, lenient):
    fake_model.configure(lenient=lenient)
    path, plain = raw.build(dialect, tools=True, think=True, stream=True)
    rich = raw.build(dialect, tools=True)[1] | history(dialect, blue_png)
    assert raw.client.post(fake_model.url + path, json=rich).status_code == 200
    refused = 0
    for body in (plain, rich):
        for *parents, key in places(body):
            for wrong in (None, -1, "", [[]], {"a": 1}, True):
                holder = changed = copy.deepcopy(body)
                for step in parents:
                    holder = holder[step]
                holder[key] = wrong
                response = raw.client.post(fake_model.url + path, json=changed)
                assert response.status_code in (200, 400), (parents, key, wrong, response.text)
                refused += response.status_code == 400
    assert refused > 50


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"model": ', "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b"[]", "expected an object"),
        (b'{"a":' + b"[" * 200 + b"]" * 200 + b"}", "limit of 128"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"messages": [{"role": "user", "content": "x"}]}', "model: Field required"),
        (b'{"model": "m", "messages": [{"role": "user", "content": 5}]}', "messages[0].content"),
    ],
    ids=range(7),
)
def test_bad_bodies_name_the_cause(http, fake_model, body, cause):
    response = http.post(fake_model.url + CHAT, content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def _send(fake, length, data=b""):
    host, _, rest = fake.url.removeprefix("http://").partition(":")
    port, _, prefix = rest.partition("/")
    connection = socket.create_connection((host, int(port)), timeout=10)
    head = f"POST /{prefix}{CHAT} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + data)
    return connection


def test_an_oversized_body_is_refused_before_it_is_sent(fake_model):
    with _send(fake_model, 65 << 20) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_client_that_leaves_mid_request_is_journaled(fake_model, raw):
    _send(fake_model, 100, b"{").close()
    wait_for_sync(lambda: (fake_model.journal and fake_model.journal[0].hung_up) or None)
    assert raw.say("echo:still here") == "still here"


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([HI, RESULT], "follows no such tool call"),
        ([HI, ASKING, HI], "must be followed by its result"),
        *(
            (
                [HI, ASKING, {"role": role, "content": "between"}, RESULT],
                "must be followed by its result",
            )
            for role in ("assistant", "system")
        ),
        ([], "at least one message"),
    ],
)
def test_strict_unless_lenient(raw, fake_model, messages, cause):
    assert cause in raw.post("chat", extra={"messages": messages}).json()["error"]["message"]
    fake_model.configure(lenient=True)
    assert raw.post("chat", extra={"messages": messages}).status_code == 200


def test_a_call_in_the_users_own_turn_is_refused(raw):
    parts = [{"functionCall": {"name": "t"}}, {"functionResponse": {"name": "t", "response": {}}}]
    contents = [{"parts": [part]} for part in parts]
    assert raw.post("gemini", think=True, extra={"contents": contents}).status_code == 400


def test_another_vendors_media_shape_is_refused(raw, dialect, blue_png):
    url = f"data:image/png;base64,{blue_png}"
    part = {"type": "image_url", "image_url": url if dialect == "chat" else {"url": url}}
    message = [{"role": "user", "content": [part]}]
    key = {"responses": "input", "gemini": "contents"}.get(dialect, "messages")
    extra = {key: [{"parts": [part]}] if dialect == "gemini" else message}
    assert raw.post(dialect, extra=extra).status_code == 400


def test_a_required_key_and_a_model_list(raw, fake_model, dialect):
    fake_model.configure(key="the-right-key-1")
    assert raw.post(dialect, headers={"x-api-key": "wrong"}).status_code == 401
    right = {"authorization": "Bearer the-right-key-1"}
    assert raw.post(dialect, headers=right).status_code == 200
    fake_model.configure(models=["other"])
    assert raw.post(dialect, headers=right).status_code == 404
