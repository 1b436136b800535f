"""Files as a release wrote them. They are never edited: a new version gets a new file."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import psycopg

from qarig.core import Policy, Result, read_report, wait_for
from qarig.core.reports.baseline import Baseline
from qarig.plugin_platform import Platform
from qarig.tool_offload import Conversation, Offloader, PostgresBus, hint_text
from qarig.wire_log import read_messages, text_of

FORMATS = Path(__file__).with_name("formats")


def qa(*arguments, cwd):
    command = [sys.executable, "-m", "qarig.cli", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def test_a_report_and_a_baseline():
    report = read_report(FORMATS / "report-1.json")
    stored = json.loads((FORMATS / "report-1.json").read_text())
    assert report.model_dump(by_alias=True, exclude_unset=True) == stored
    marked = Baseline.load(FORMATS / "baseline-1.json").mark(report.results[0], "conformance")
    assert marked.baseline == "unstable"


def test_a_policy_and_a_journey(tmp_path):
    policy = Policy.load(FORMATS / "policy-1.toml")
    assert policy.expects_api_error("POST", "/a/1", 429, "SLOW")
    files = ("--policy", FORMATS / "policy-1.toml", "--journey", FORMATS / "journey-1.toml")
    assert "journey" in qa("loop", *files, "--list", cwd=tmp_path)
    acting = ("--journey", FORMATS / "journey-2.toml")
    assert "journey.actions" in qa("loop", *acting, "--list", cwd=tmp_path)


def test_rules(fake_model):
    fake_model.load(FORMATS / "rules-1.toml")
    url = f"{fake_model.url}/v1/responses"
    assert "Hello." in httpx.post(url, json={"model": "a", "input": "hi"}).text
    assert httpx.post(url, json={"model": "b", "input": "x"}).headers["retry-after"] == "3"


def test_rules_of_version_2(fake_model):
    fake_model.load(FORMATS / "rules-2.toml")
    url = f"{fake_model.url}/v1/responses"
    brief = {"model": "a", "instructions": "Be brief.", "input": "hi"}
    assert httpx.post(url, json=brief).json()["status"] == "incomplete"
    (call,) = httpx.post(url, json={"model": "b", "input": "x"}).json()["output"]
    assert call["arguments"] == '{"amount": 1250}'


def test_a_baseline_of_version_2():
    baseline = Baseline.load(FORMATS / "baseline-2.json")
    stored = json.loads((FORMATS / "baseline-2.json").read_text())
    assert baseline.model_dump(mode="json", by_alias=True) == stored
    skipped = Result(id="basics.reply", level="must", outcome="skip")
    assert baseline.mark(skipped, "agent", "Chat").baseline == "lost"


def test_a_wire_log():
    assert [text_of(m) for m in read_messages(FORMATS / "wire-1.5.jsonl")] == ["Hello", "Hi"]


def test_a_ledger(tmp_path):
    (tmp_path / "qa.toml").touch()
    (tmp_path / ".qa").mkdir()
    shutil.copy(FORMATS / "ledger-1.jsonl", tmp_path / ".qa/repair-ledger.jsonl")
    assert "A reply shows twice." in qa("ledger", "show", cwd=tmp_path)


async def test_plugin_state(tmp_path):
    state = shutil.copytree(FORMATS / "plugin-state-1", tmp_path / "state")
    (tmp_path / "none").mkdir()
    with contextlib.closing(sqlite3.connect(state / "plugins.sqlite3")) as database:
        database.executescript((state / "plugins.sql").read_text())
    async with Platform(tmp_path / "none", state=state) as platform:
        assert [(plugin.key, plugin.enabled) for plugin in platform.plugins()] == [
            ("greeter", False)
        ]
        await platform.enable("greeter")
        assert "Ada" in str(await platform.call(platform.operations()[0].key, {"name": "Ada"}))


async def test_the_tables_of_the_offload_bus(qa_database):
    with psycopg.connect(qa_database.url) as connection:
        connection.execute((FORMATS / "offload-bus-1.sql").read_text())
    chat = Conversation("ada", "s1", "helper")
    async with PostgresBus(qa_database.url) as bus, Offloader(bus) as offloader:

        async def swept():
            return not await offloader.tasks(chat)

        await wait_for(swept)
        waiting, lost = map(hint_text, await offloader.take_hints(chat))
    assert "42 files built" in waiting
    assert "'export'" in lost
    assert "was lost" in lost


async def test_a_plugins_migrated_config(tmp_path):
    from qarig.plugin_platform import Worker
    from qarig.plugin_platform.defects.planted import SamplePlugin

    plugin = SamplePlugin(run="return dict(ok=await self.host.get_config('WORD'))")
    shutil.copy(FORMATS / "plugin-config-1.json", tmp_path / ".qarig-config.json")
    async with Worker(plugin.write(tmp_path / "plugin"), storage=tmp_path) as worker:
        assert await worker.call("specimen.run") == {"ok": "kept"}
