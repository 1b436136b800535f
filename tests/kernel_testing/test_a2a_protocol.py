import contextlib
import json

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response

from qarig.core import CannotRunError
from qarig.kernel_testing import A2ADriver, DriverContext
from qarig.kernel_testing.drivers.a2a_protocol import JSONRPC, Interface, task_items
from qarig.kernel_testing.kit.serving import serve

AT = "http://127.0.0.1:1"


def offer(binding, **more):
    return {"url": "https://agent.invalid/a2a", "protocolBinding": binding, **more}


def test_a_card_gives_the_binding_and_the_path_but_never_the_host():
    card = {
        "supportedInterfaces": [offer("GRPC"), offer("HTTP+JSON", tenant="t"), offer("JSONRPC")]
    }
    rest = Interface.of(card, None)
    assert not rest.streaming
    assert rest.request(AT, "cancel", {"id": "a/b"})["url"] == f"{AT}/a2a/t/tasks/a%2Fb:cancel"
    rpc = Interface.of(card, JSONRPC).request(AT, "get", {"id": "a"})
    assert (rpc["url"], rpc["json"]["method"]) == (f"{AT}/a2a", "GetTask")


def test_a_card_of_version_0_3():
    old = Interface.of({"url": "https://agent.invalid/", "capabilities": {"streaming": True}}, None)
    assert old.streaming
    assert old.request(AT, "send", {})["json"]["method"] == "message/send"


def test_version_0_3_over_rest_has_its_own_routes_and_words():
    old = Interface.of({"url": "https://agent.invalid/", "preferredTransport": "HTTP+JSON"}, None)
    watch = old.request(AT, "subscribe", {"id": "a"})
    assert (watch["method"], watch["url"]) == ("GET", f"{AT}/v1/tasks/a:subscribe")
    sent = old.message("context", "q")["message"]
    assert sent["content"] == [{"text": "q"}]
    task = {"id": "a", "history": [sent], "status": {"state": "TASK_STATE_CANCELLED"}}
    assert [item.text or item.state for item in task_items(task)] == ["q", "aborted"]


def test_a_card_with_nothing_that_we_speak():
    with pytest.raises(CannotRunError, match="offers GRPC"):
        Interface.of({"supportedInterfaces": [offer("GRPC")]}, None)


@pytest.mark.parametrize("place", ["artifacts", "status", "history"])
def test_the_answer_is_found_wherever_the_agent_puts_it(place):
    answer = {"role": "ROLE_AGENT", "parts": [{"text": "hi"}, {"data": {}}]}
    task = {
        "id": "t",
        "history": [{"role": "ROLE_USER", "parts": [{"text": "q"}]}]
        + [answer] * (place == "history"),
        "artifacts": [answer] * (place == "artifacts"),
        "status": {
            "state": "TASK_STATE_CANCELED",
            "message": answer if place == "status" else None,
        },
    }
    seen = [(item.kind, item.text or item.state) for item in task_items(task)]
    assert seen == [("user", "q"), ("assistant", "hi"), ("terminal", "aborted")]


async def test_a_server_that_makes_its_own_ids_keeps_no_messages_and_subscribes_by_get():
    app, contexts = FastAPI(), []
    task = {"id": "t", "contextId": "theirs", "status": {"state": "TASK_STATE_COMPLETED"}}

    @app.post("/message:send")
    def send(body: dict):
        contexts.append(body["message"].get("contextId"))
        if contexts[-1] not in (None, "theirs"):
            return JSONResponse({"error": {"code": -32602, "data": 7}}, 400)
        return {"task": task}

    @app.get("/tasks/t:subscribe")
    def subscribe():
        return Response(f"data: {json.dumps({'task': task})}\n\n", media_type="text/event-stream")

    app.get("/tasks/t")(lambda historyLength: task)  # noqa: N803
    driver = A2ADriver(DriverContext("key", None, A2ADriver.Options(), None, len))
    async with serve(app) as at:
        user = await driver.user(at, "ada")
        chat = await driver.conversation(at, user, "")
        assert [await driver.post(at, user, chat, "q") for _ in range(2)] == ["accepted"] * 2
        assert contexts[1:] == [None, "theirs"]
        items = await driver.history(at, user, chat)
        assert [(item.kind, item.text) for item in items] == [("user", "q"), ("terminal", "")]
        async with contextlib.aclosing(driver.watch(at, user, chat, None)) as stream:
            assert [(await anext(stream)).kind for _ in range(2)] == ["other", "terminal"]
