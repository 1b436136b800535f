import asyncio
import shutil
import sqlite3
from contextlib import closing

import httpx
import psutil
import pytest
from fastapi import FastAPI

from qarig import plugin_platform as plugins
from qarig.core import CannotRunError, wait_for
from qarig.plugin_platform import Host, ManualClock, Platform

TASK = {
    "key": "sample.tick",
    "handlerName": "tick",
    "timeoutMs": 60_000,
    "defaultCron": "0 * * * *",
}
SICK = "def health(self): return {'ok': False}"


async def test_routing_and_events(package, root):
    def listener(key, body):
        event = {"key": f"{key}.hear", "eventName": "message", "handlerName": "hear"}
        package(
            key, f"def hear(self, e): {body}", events=[event], permissions=["bot.event.receive"]
        )

    listener("first", "raise ValueError")
    listener("second", "return {'handled': True}")
    package("sick", SICK)
    package("thief", operations=[{"key": "first.echo", "handlerName": "echo"}])
    async with Platform(root) as platform:
        assert [plugin.key for plugin in platform.plugins()] == ["first", "second"]
        assert [type(p) for p in platform.problems] == [
            plugins.RouteError,
            plugins.PluginStartError,
        ]
        assert platform.operations()[0][:2] == ("first.echo", "first")
        assert await platform.call("first.echo", 1) == 1
        assert await platform.call("ECHO", 2, plugin="second") == 2
        with pytest.raises(plugins.RouteError, match=r"first\.echo and second\.echo"):
            await platform.call("echo")
        failed, heard = await platform.emit("message", {})
        assert (failed.error.code, heard.answer) == ("handler", {"handled": True})


async def test_an_upgrade_switches_only_to_a_healthy_version(package, root, tmp_path):
    folder = package(methods="VERSION = 1")
    async with Platform(root, state=tmp_path / "state") as platform:
        old = platform.plugins()[0]
        package(methods=SICK, version="2.0.0")
        with pytest.raises(plugins.PluginStartError):
            await platform.upgrade(folder)
        assert platform.plugins() == [old]
    async with Platform(root, state=tmp_path / "state") as platform:
        assert await platform.call("run", "return self.VERSION") == 1
        old = platform.plugins()[0]
        package(methods="VERSION = 3", version="3.0.0")
        new = await platform.upgrade(folder)
        assert await platform.call("run", "return self.VERSION") == 3
        assert new.installation_id == old.installation_id
        assert not psutil.pid_exists(old.pid)
        assert [version.version for version in platform.versions("sample")] == ["1.0.0", "3.0.0"]


async def test_a_restart_keeps_what_was_disabled_or_uninstalled(package, root, tmp_path):
    package(legacyAliases=["oldName"])
    gone = package("gone")
    async with Platform(root, state=tmp_path / "state") as platform:
        await platform.disable("oldName")
        await platform.uninstall("gone")
        with pytest.raises(CannotRunError, match="another plugin platform"):
            await Platform(root, state=tmp_path / "state").start()
    package(version="2.0.0")
    async with Platform(root, state=tmp_path / "state") as platform:
        assert [(p.key, p.enabled, p.pid) for p in platform.plugins()] == [("sample", False, None)]
        assert platform.operations() == []
        with pytest.raises(plugins.PluginUnavailableError, match="is disabled"):
            await platform.call("echo")
        await platform.enable("sample")
        assert await platform.call("echo", 1) == 1
        assert (await platform.install(gone)).state == "running"


async def test_a_lost_copy_is_made_anew_or_else_named(package, root, tmp_path):
    package()
    gone = package("gone")
    async with Platform(root, state=tmp_path / "state"):
        shutil.rmtree(gone)
    shutil.rmtree(tmp_path / "state/code")
    async with Platform(root, state=tmp_path / "state") as platform:
        assert await platform.call("sample.echo", 1) == 1
        assert [plugin.state for plugin in platform.plugins()] == ["failed", "running"]
        assert "is missing" in platform.plugins()[0].error


async def test_tasks_follow_the_clock_and_never_overlap(package, root):
    clock, release = ManualClock(), asyncio.Event()

    class Gate:
        @plugins.hookimpl
        def plugin_host_methods(self):
            return {"hold": plugins.HostMethod(lambda _: release.wait())}

    def runs():
        return [(run.trigger, run.status) for run in reversed(platform.task_runs("sample.tick"))]

    methods = (
        "async def tick(self, input):\n    await self.host.hold()\n    return input['trigger']"
    )
    package(methods=methods, tasks=[TASK], runtime={"maxConcurrency": 4})
    async with Platform(root, host=Host(clock=clock, extensions=[Gate()])) as platform:
        clock.advance(3600)
        await wait_for(lambda: len(runs()) == 2, timeout=60)
        with pytest.raises(plugins.PluginBusyError):
            await platform.run_task("sample.tick")
        release.set()
        await platform.wait_for_tasks()
        clock.advance(5 * 3600)
        await wait_for(lambda: runs()[-1] == ("schedule", "succeeded"), timeout=60)
        assert await platform.run_task("sample.tick") == "manual"
        assert runs() == [
            ("bootstrap", "succeeded"),
            ("schedule", "skipped"),
            ("manual", "skipped"),
            ("schedule", "succeeded"),
            ("manual", "succeeded"),
        ]
        assert platform.tasks()[0].next_run.hour == 7


async def test_a_run_left_by_a_crash_blocks_nothing(package, root, tmp_path):
    package(methods="def tick(self, input): return 1", tasks=[TASK])
    async with Platform(root, state=tmp_path) as platform:
        await platform.wait_for_tasks()
    with closing(sqlite3.connect(tmp_path / "plugins.sqlite3")) as db, db:
        db.execute("UPDATE task_runs SET status = 'running', finished_at = NULL")
    async with Platform(root, state=tmp_path) as platform:
        await platform.wait_for_tasks()
        assert [r.status for r in platform.task_runs("sample.tick")] == ["succeeded", "interrupted"]


async def test_a_later_schema_is_left_alone(root, tmp_path):
    with closing(sqlite3.connect(tmp_path / "plugins.sqlite3")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(CannotRunError, match="schema version 99"):
        await Platform(root, state=tmp_path).start()


async def test_the_admin_router_in_a_host_app(package, root):
    package(methods="def tick(self, input): return b'hi'", tasks=[TASK])
    app, platform, token = FastAPI(), Platform(root, run_tasks=False), "a-made-up-admin-token"
    app.include_router(plugins.admin_router(platform, token=token), prefix="/admin")
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://host/admin")
    async with platform, client:
        for headers in ({}, {"authorization": "Bearer wrong"}):
            assert (
                await client.post("/plugins/sample/disable", headers=headers)
            ).status_code == 401
        client.headers["authorization"] = f"Bearer {token}"
        page = (await client.get("/operations?page=2&pageSize=2")).json()
        assert (page["total"], [item["key"] for item in page["items"]]) == (3, ["sample.run"])
        assert (await client.get("/plugins?pageSize=0")).status_code == 422
        assert (await client.post("/operations/echo/call", json=[1])).json() == {"result": [1]}
        assert (await client.post("/operations/echo/call", content="{")).status_code == 400
        assert (await client.post("/operations/nothing/call")).status_code == 404
        assert (await client.post("/tasks/sample.tick/run")).json() == {"result": "aGk="}
        assert (await client.get("/tasks")).json()["items"][0]["lastRun"]["trigger"] == "manual"
        assert (await client.get("/tasks/sample.tick/runs")).json()["total"] == 1
        assert (await client.get("/tasks/sample.tock/runs")).status_code == 404
        await client.post("/plugins/sample/disable")
        refused = await client.post("/operations/echo/call")
        assert (refused.status_code, refused.json()["error"]["plugin"]) == (503, "sample")
        assert (await client.post("/plugins/sample/enable")).json()["result"]["state"] == "running"
