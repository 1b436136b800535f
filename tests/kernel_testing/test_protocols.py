"""The mainstream protocols without their servers, which `nox -t downstream` runs."""

import json
import random
import tomllib

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import Response

from qarig.cli import init
from qarig.core import CannotRunError
from qarig.kernel_testing import KernelSettings
from qarig.kernel_testing.drivers.ag_ui import AgUiThread
from qarig.kernel_testing.drivers.chat_routes import ChatOptions
from qarig.kernel_testing.drivers.langgraph import thread_items
from qarig.kernel_testing.drivers.probing import find_driver
from qarig.kernel_testing.drivers.vercel import VercelThread
from qarig.kernel_testing.kit.serving import serve

FIELDS = {
    **dict.fromkeys(("id", "messageId", "stepName", "approvalId"), "m"),
    **dict.fromkeys(("toolCallId", "toolCallName", "toolName"), "c"),
    **dict.fromkeys(("delta", "content"), "x"),
}
TEXT = "TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END"
CALL = "TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END TOOL_CALL_RESULT"
STEP = "start-step text-start text-delta text-end finish-step"
STREAMS = [
    (AgUiThread, f"RUN_STARTED STEP_STARTED {TEXT} {CALL} STEP_FINISHED RUN_FINISHED", None),
    (AgUiThread, "RUN_STARTED TEXT_MESSAGE_CHUNK SOMETHING_NEW RUN_FINISHED", None),
    (AgUiThread, "RUN_STARTED TEXT_MESSAGE_START RUN_ERROR", None),
    (AgUiThread, "RUN_ERROR", None),
    (AgUiThread, f"{TEXT} RUN_FINISHED", "the first event is not RUN_STARTED"),
    (AgUiThread, "RUN_STARTED RUN_STARTED RUN_FINISHED", "while a run was active"),
    (AgUiThread, "RUN_STARTED TEXT_MESSAGE_CONTENT RUN_FINISHED", "was not open"),
    (AgUiThread, f"RUN_STARTED TEXT_MESSAGE_START {TEXT} RUN_FINISHED", "already open"),
    (AgUiThread, "RUN_STARTED TOOL_CALL_START RUN_FINISHED", "while a tool call was open"),
    (AgUiThread, "RUN_STARTED RUN_ERROR RUN_FINISHED", "RUN_FINISHED came after RUN_ERROR"),
    (AgUiThread, f"RUN_STARTED {TEXT}", "ended without RUN_FINISHED"),
    (VercelThread, f"start {STEP} {STEP} data-mine finish [DONE]", None),
    (VercelThread, "tool-input-available tool-output-available [DONE]", None),
    (VercelThread, "start error [DONE]", None),
    (VercelThread, "start text-delta finish [DONE]", "was not open"),
    (VercelThread, "text-start finish-step text-end [DONE]", "was not open"),
    (VercelThread, "tool-input-delta [DONE]", "without tool-input-start"),
    (VercelThread, "tool-output-available [DONE]", "had no input"),
    (VercelThread, "[DONE] finish", "came after [DONE]"),
    (VercelThread, f"start {STEP}", "ended without finish"),
]


def read(reader, kinds):
    for kind in kinds.split():
        list(reader.feed(kind if kind == "[DONE]" else json.dumps({"type": kind, **FIELDS})))
    reader.close()
    return [violation.rule for violation in reader.violations]


@pytest.mark.parametrize(("thread", "kinds", "rule"), STREAMS)
def test_the_order_of_events(thread, kinds, rule):
    broken = read(thread("t").say("q")[1], kinds)
    assert [rule in one for one in broken] == [True] * bool(rule)


@pytest.mark.parametrize("thread", [AgUiThread, VercelThread])
def test_no_stream_breaks_a_reader(thread):
    kinds = [kind for one, text, _ in STREAMS if one is thread for kind in text.split()]
    for chance in map(random.Random, range(200)):
        reader = thread("t").say("q")[1]
        for _ in range(12):
            fields = {k: chance.choice([v, v, v, None, 1, [], {}]) for k, v in FIELDS.items()}
            event = json.dumps({"type": chance.choice([*kinds, None]), **fields})
            items = list(reader.feed(chance.choice([event] * 9 + ["{", "[]"])))
            assert all(isinstance(item.text, str) for item in items)
        assert len(reader.events) == 12


def test_a_decision_goes_back_in_the_part_that_asked():
    thread = VercelThread("t")
    read(thread.say("q")[1], "start tool-input-available tool-approval-request finish")
    (part,) = thread.decide("m", False)[0]["messages"][-1]["parts"]
    assert (part["state"], part["approval"]) == (
        "approval-responded",
        {"id": "m", "approved": False},
    )


@pytest.mark.parametrize(
    ("statuses", "state", "kinds"),
    [
        (["pending"], {}, "user"),
        (["success"], {}, "terminal"),
        (["interrupted"], {"interrupts": [{"id": "i"}]}, "user waiting"),
        (["success", "running"], {"interrupts": [{"id": "i"}]}, "user"),
        (["interrupted", "success"], {"interrupts": []}, "user terminal"),
    ],
)
def test_a_langgraph_run_and_those_that_resume_it_are_one(statuses, state, kinds):
    said = {"messages": [{"type": "human", "content": "q"}]}
    runs = [
        {"run_id": f"r{n}", "created_at": n, "status": status, "input": None if n else said}
        for n, status in enumerate(statuses)
    ]
    items = list(thread_items(runs, state and {"values": said, **state}))
    assert [(item.kind, item.run) for item in items] == [(kind, "r0") for kind in kinds.split()]


def streaming(kind):
    def route(request: Request):
        return Response(f'data: {{"type": "{kind}"}}\n\n', media_type="text/event-stream")

    return route


@pytest.mark.parametrize(
    ("method", "path", "route", "driver"),
    [
        ("GET", "/list-apps", lambda: ["notes"], "adk"),
        ("POST", "/threads/{thread_id}/runs", lambda: None, "langgraph"),
        ("GET", "/.well-known/agent-card.json", lambda: {"url": "https://a.invalid"}, "a2a"),
        ("POST", "/v2/my-agent", streaming("RUN_STARTED"), "ag-ui"),
        ("POST", "/api/chat", streaming("text-start"), "vercel"),
        ("POST", "/api/chat", streaming("token"), None),
        ("GET", "/info", lambda: {"agents": ["langgraph-supervisor"]}, None),
    ],
)
async def test_the_protocol_is_found_and_other_routes_are_left_alone(method, path, route, driver):
    app, resets = FastAPI(), []
    app.add_api_route(path, route, methods=[method])
    for other in ("/reset", "/clear"):
        app.post(other)(lambda: resets.append(1))
    async with serve(app) as at:
        if driver:
            assert (await find_driver(at, ChatOptions(), "/api/v1", 30)).driver == driver
        else:
            with pytest.raises(CannotRunError, match=r"options\.path"):
                await find_driver(at, ChatOptions(), "/api/v1", 30)
    assert resets == []


async def test_a_route_in_a_mounted_app_is_found():
    app, mounted = FastAPI(), FastAPI()
    mounted.post("/")(streaming("RUN_STARTED"))
    app.mount("/chat", mounted)
    async with serve(app) as at:
        assert (await find_driver(at, ChatOptions(), "/api/v1", 30)).driver == "ag-ui"


@pytest.mark.parametrize(
    ("file", "text", "driver", "words"),
    [
        ("langgraph.json", '{"graphs": {}}', "langgraph", "langgraph dev"),
        ("aegra.json", '{"graphs": {}}', "langgraph", "aegra_api.main:app"),
        ("agents/a/agent.py", "root_agent = 1", "adk", '${DATABASE_URL#*://}" --art'),
        ("a/agent.py", "root_agent = 1", "adk", "memory:// ."),
        ("main.py", "import ag_ui\napi = FastAPI()", "ag-ui", "uvicorn main:api"),
        ("app/api/chat/route.ts", "r.toUIMessageStreamResponse()", "vercel", "next dev"),
        ("s.mjs", "r.pipeUIMessageStreamToResponse(); s.listen(1)", "vercel", "node s.mjs"),
    ],
)
def test_init_knows_each_stack(tmp_path, file, text, driver, words):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    init.command(tmp_path)
    settings = KernelSettings(**tomllib.loads((tmp_path / "qa.toml").read_text())["kernel"])
    assert settings.driver == driver
    assert words in settings.start
