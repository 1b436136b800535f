"""The reference kernel in process, through the helpers that users have."""

import contextlib
import functools
import sys
from types import SimpleNamespace

import pytest
from fastapi import APIRouter, FastAPI

from qarig import kernel_testing as kt
from qarig.core import CannotRunError, UsageError, WaitTimeoutError
from qarig.kernel_testing import sync
from qarig.reference.kernel import (
    CurrentConversation,
    CurrentKernel,
    ToolCall,
    ToolSpec,
    create_app,
)
from qarig.reference.kernel.database import SCHEMA

ENV = {"OPENAI_BASE_URL": "http://127.0.0.1:1/unused", "OPENAI_API_KEY": "made-up-key"}


@pytest.fixture(scope="session")
def qa_migrations():
    return kt.Migrations.sql(SCHEMA)


class Model:
    """Calls the tool that the user names, and otherwise repeats the last message."""

    def __init__(self):
        self.requests = []

    async def stream(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if last.text == "fail":
            raise RuntimeError(f"refused {request.endpoint.api_key}")
        yield ToolCall("c1", last.text, {}) if last.text in ("free", "guarded") else last.text


class Tools:
    def __init__(self):
        self.calls = []

    async def tools(self, run):
        return [ToolSpec("free"), ToolSpec("guarded", needs_approval=True)]

    async def call(self, run, call):
        self.calls.append(call.name)
        return "done"


@pytest.fixture
def start(qa_database):
    @contextlib.asynccontextmanager
    async def started(config=None, **parts):
        model, tools = Model(), Tools()
        factory = functools.partial(create_app, provider=model, tools=tools, **parts)
        settings = kt.kernel_config(qa_database, **config or {})
        async with kt.start_kernel(factory, settings, env=ENV) as kernel:
            client = kernel.client()
            await kt.create_local_account(qa_database, "ada")
            await kt.login(client, "ada")
            org = await kt.create_org(client)
            agent = await kt.create_agent(client, org)
            conversation = await kt.create_conversation(client, org, agent)
            yield SimpleNamespace(
                kernel=kernel,
                client=client,
                org=org,
                agent=agent,
                id=conversation,
                path=f"orgs/{org}/conversations/{conversation}",
                post=functools.partial(kt.post_message, client, org, conversation),
                ended=functools.partial(
                    kt.wait_for_terminal, qa_database, conversation, timeout=60
                ),
                model=model,
                tools=tools,
            )

    return started


async def test_a_run_with_a_tool_and_then_any_text(start, qa_database):
    async with start() as it:
        assert await it.post("free") == 1
        await it.post(odd := "nul \0, 中文 and\n\ndata: x")
        assert (await it.ended(n=2)).payload == {"text": odd}
        events = await kt.events_of(qa_database, it.id)
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert it.tools.calls == ["free"]
        roles = [message.role for message in it.model.requests[-1].messages]
        assert roles == ["user", "assistant", "tool", "assistant", "user"]
        for query, headers, first in (
            ({"after": 2}, {}, "3"),
            ({"after": 2}, {"Last-Event-ID": "4"}, "5"),
        ):
            async with it.client.stream(
                f"{it.path}/stream", params=query, headers=headers
            ) as stream:
                assert (await anext(stream)).id == first
        with pytest.raises(WaitTimeoutError, match=r"the event run_failed; saw .* run_finished"):
            await kt.wait_for_event(qa_database, it.id, "run_failed", timeout=0.5)


async def test_members_share_agents_but_not_conversations(start):
    async with start() as it:
        bob = it.kernel.client()
        with pytest.raises(kt.StepError, match=r"login: .* 401"):
            await kt.login(bob, "ada", password="wrong")
        assert await kt.join_org(it.client, it.org, bob, "bob")
        assert await kt.create_conversation(bob, it.org, it.agent)
        private = await kt.create_agent(it.client, it.org, visibility="private")
        with pytest.raises(kt.StepError, match=r"create_conversation: .* 404"):
            await kt.create_conversation(bob, it.org, private)
        assert (await bob.get(f"{it.path}/events")).status_code == 404
        with pytest.raises(kt.StepError, match=r"invite.* 403"):
            await kt.join_org(bob, it.org, it.kernel.client(), "eve")
        with pytest.raises(kt.StepError, match=r"accept.* 409"):
            await kt.join_org(it.client, it.org, it.kernel.client(), "bob")
        await kt.login(it.kernel.client(), "bob")


async def test_a_model_key_is_stored_sealed_and_never_told(start, qa_database):
    async with start() as it:
        path, key = f"orgs/{it.org}/model-providers/openai", "plain-looking-key"
        refused = await it.client.request("PUT", path, json={"apiKey": key})
        assert refused.status_code == 422
        await it.client.request("PUT", path, json={"baseUrl": "http://127.0.0.1:1", "apiKey": key})
        await it.post("fail")
        failure = await it.ended()
        assert (failure.type, it.model.requests[0].endpoint.api_key) == ("run_failed", key)
        sealed = qa_database.query("select sealed_key from model_providers")[0][0]
        assert key not in f"{refused.text} {failure.payload} {sealed}"


async def test_a_click_on_a_recorded_card_approves_the_tool(start, qa_database):
    async with kt.fake_chat_platform() as platform, start({"channel": {"url": platform.url}}) as it:
        await it.post("guarded")
        card = await platform.wait_for_card(kind="approval", timeout=60)
        recorded = await kt.card_recorded(qa_database, message_id=card.message_id, timeout=60)
        assert (recorded.card_kind, it.tools.calls) == ("approval", [])
        await platform.click(card.message_id, "approve")
        assert (await it.ended()).type == "run_finished"
        assert it.tools.calls == ["guarded"]
        assert (await kt.card_recorded(qa_database, kind="reply", timeout=60)) != recorded


@pytest.mark.parametrize(("stalls", "end"), [(1, "run_finished"), (2, "run_failed")])
async def test_a_stalled_run_reuses_its_steps_and_fails_at_the_third_stall(
    start, qa_database, stalls, end
):
    async with start() as it:
        await it.post("guarded")
        asked = await kt.wait_for_event(qa_database, it.id, "approval_requested", timeout=60)
        # As a replica leaves a run when it dies in the tool's call.
        await it.kernel.app.state.kernel.log.write(
            asked.run_id, "true", "tool_started", asked.payload
        )
        qa_database.query(
            "update runs set state = 'running', lease_until = now(), stalls = $1", stalls
        )
        assert (await it.ended()).type == end
        assert it.tools.calls == []
        if end == "run_finished":
            result = await kt.wait_for_event(qa_database, it.id, "tool_finished")
            assert (result.payload["status"], len(it.model.requests)) == ("unknown", 2)


async def test_routes_and_services_can_be_added(start):
    router, seen = APIRouter(), []

    @router.post("/orgs/{org}/conversations/{conversation}/wake")
    async def wake(id: CurrentConversation, kernel: CurrentKernel):
        return await kernel.log.post(id, "a late result", details={"source": "tool"})

    @contextlib.asynccontextmanager
    async def service(kernel):
        seen.append(await kernel.sql.value("select 'up'"))
        yield
        seen.append("down")

    async with start(routers=[router], services=[service]) as it:
        assert (await it.client.post(f"{it.path}/wake", csrf=False)).status_code == 403
        assert (await it.client.post(f"{it.path}/wake")).json() == 1
        assert (await it.ended()).payload == {"text": "a late result"}
    assert seen == ["up", "down"]


async def test_the_marketplace_and_the_extensions_of_the_config(start, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "marks_kernel.py").write_text(
        "import contextlib\n"
        "@contextlib.asynccontextmanager\n"
        "async def service(kernel):\n"
        "    kernel.marketplace.append('local')\n"
        "    yield"
    )
    market = FastAPI()
    market.get("/list")(lambda: {"extensions": ["offered"]})
    async with kt.start_kernel(lambda _: market, kt.kernel_config("")) as served:
        config = {
            "marketplaces": {"official": {"enabled": True, "url": f"{served.url}/list"}},
            "extensions": [{"use": "marks_kernel.py:service", "permissions": ["network"]}],
            "resolve_from": tmp_path,
        }
        async with start(config) as it:
            assert (await it.client.get("marketplace")).json()["extensions"] == ["offered", "local"]
        with pytest.raises(UsageError, match="asks for network"):
            await start(config | {"extension_permissions": {}}).__aenter__()


async def test_a_wrong_dsn_stops_the_start(qa_database):
    with pytest.raises(CannotRunError, match="does not exist"):
        await kt.start_kernel(create_app, kt.kernel_config(f"{qa_database.url}x")).__aenter__()


def test_the_whole_path_in_a_sync_test_with_the_default_provider(qa_database, fake_model):
    config = kt.kernel_config(qa_database)
    with sync.start_kernel(create_app, config, env=fake_model.env()) as kernel:
        client = kernel.client()
        sync.create_local_account(qa_database, "ada")
        sync.login(client, "ada")
        org = sync.create_org(client)
        conversation = sync.create_conversation(client, org, sync.create_agent(client, org))
        sync.post_message(client, org, conversation, "echo:hello there")
        end = sync.wait_for_terminal(qa_database, conversation, timeout=60)
    assert end.payload == {"text": "hello there"}
