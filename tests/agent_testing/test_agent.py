import subprocess
import sys
import venv

import pytest

from qarig.agent_testing import SUITE, AgentSettings
from qarig.agent_testing.defects.cases import CASES
from qarig.core import RunOptions, UsageError, run_selftest_case, run_suite
from qarig.core.running.selection import catalog

# Only the standard library, so that it runs in an environment that has nothing else.
PLAIN = """
import json, os, urllib.request

def conversation(tools):
    history = []
    def say(text):
        history.append({"role": "user", "content": text})
        body = json.dumps({"model": "m", "messages": history}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as r:
            history.append(json.load(r)["choices"][0]["message"])
        return history[-1]["content"]
    return say
"""
FORGETS = """
from qarig.agent_testing.builtin import Agent

def conversation(tools):
    async def say(text):
        return await Agent(tools)(text)
    return say
"""
HAS_ONE_TURN = """
from qarig.agent_testing.builtin import Agent

def conversation(tools):
    agents = [Agent(tools)]
    async def say(text):
        return await agents.pop()(text)
    return say
"""
OVER_MCP = """
import asyncio, json, os, shlex, sys, openai
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

async def main():
    command, *args = shlex.split(os.environ["MCP_COMMAND"])
    stdio = StdioServerParameters(command=command, args=args)
    url = os.environ["MCP_URL"]
    transport = stdio_client(stdio) if sys.argv[1] == "stdio" else streamable_http_client(url)
    async with transport as streams, ClientSession(*streams[:2]) as mcp:
        await mcp.initialize()
        tools = [
            {"type": "function", "name": f"probe_{t['name']}", "parameters": t["inputSchema"]}
            for t in (await mcp.list_tools()).model_dump(by_alias=True)["tools"]
        ]
        items = [{"role": "user", "content": sys.stdin.read()}]
        while True:
            reply = openai.responses.create(model="m", input=items, tools=tools)
            if reply.output_text:
                break
            for call in reply.output:
                result = await mcp.call_tool(call.name[6:], json.loads(call.arguments))
                output = {"call_id": call.call_id, "output": result.content[0].text}
                items += [call, {"type": "function_call_output", **output}]
        print(reply.output_text)

asyncio.run(main())
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def run(source, *only, **settings):
        (tmp_path / "mine.py").write_text(source)
        settings = (
            settings if "command" in settings else {"agent": "mine.py:conversation", **settings}
        )
        return await run_suite(SUITE, AgentSettings(**settings), RunOptions(only=only), keep=False)

    return run


def test_each_check_has_a_planted_defect():
    assert {c for case in CASES for c in case.catches} == {check.id for check in catalog(SUITE)}


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c.name == "the built-in agent" or "history.accepted" in c.catches],
    ids=lambda case: case.name,
)
async def test_a_healthy_agent_passes_and_a_dead_thread_is_found(case):
    assert (await run_selftest_case(SUITE, case)).problem is None


async def test_a_finding_tells_the_story():
    (case,) = [case for case in CASES if "calls.token-limit" in case.catches]
    (result,) = (await run_selftest_case(SUITE, case)).report.results
    assert result.evidence["what ran"] == "purge(scope='everything')"
    assert "a call that is cut inside a number runs" in result.causes
    assert [moment["lane"] for moment in result.evidence["timeline"]][:3] == [
        "user",
        "model",
        "tools",
    ]


@pytest.mark.parametrize("source", [FORGETS, HAS_ONE_TURN], ids=["forgets", "has one turn"])
async def test_a_history_that_is_broken_without_a_fault_is_one_finding(run, source):
    only = "effects.retry", "effects.cancel", "effects.sibling", "concurrent.isolation"
    results = {r.id: r for r in (await run(source, *only, "history.remembers")).results}
    remembers, effects = results.pop("history.remembers"), results.values()
    assert remembers.outcome == "fail"
    assert [r.summary for r in effects] == ["not judged: see history.remembers"] * 4
    assert (await run(source, "effects.cancel")).exit_status == 1


async def test_an_agent_for_one_user_gets_one_warning_about_several():
    (case,) = [case for case in CASES if "concurrent.alternating" in case.catches]
    report = await run_suite(SUITE, case.settings, RunOptions(only=["concurrent"]), keep=False)
    assert (report.exit_status, report.counts) == (0, {"warn": 1, "skip": 4})


async def test_a_history_that_no_request_shows_does_not_pass(run):
    source = """
from qarig.agent_testing.builtin import Agent

class DeadAfterAnError(Agent):
    busy = False

    async def __call__(self, text):
        if self.busy:
            raise RuntimeError("a turn is running")
        self.busy = True
        reply = await super().__call__(text)
        self.busy = False
        return reply

conversation = lambda tools: DeadAfterAnError(tools).__call__
"""
    cancel, accepted, once = (
        await run(source, "effects.cancel", "history.accepted", "history.once")
    ).results
    assert accepted.outcome == "fail"
    assert cancel.summary == once.summary == "not judged: see history.accepted"


MALFORMED_AFTER_A_FAULT = """
from qarig.agent_testing.builtin import Agent

class Malformed(Agent):
    async def __call__(self, text):
        try:
            return await super().__call__(text)
        except BaseException as error:
            self.history.append({"role": "user", "content": {"error": str(error)}})
            raise

    async def result_of(self, call):
        return await self.run_tool(call["name"], self.parse(call))

conversation = lambda tools: Malformed(tools).__call__
"""


async def test_a_request_that_cannot_be_read_is_no_evidence_about_its_history(run):
    unjudged = "effects.cancel", "history.once", "history.valid-json"
    report = await run(MALFORMED_AFTER_A_FAULT, "history.accepted", *unjudged)
    summaries = {result.id: result.summary for result in report.results}
    assert "the vendor refuses the next turn" in summaries.pop("history.accepted")
    assert summaries == dict.fromkeys(unjudged, "not judged: see history.accepted")


async def test_a_password_is_found_in_a_request_that_cannot_be_read(run):
    (result,) = (await run(MALFORMED_AFTER_A_FAULT, "secrets.tool-error")).results
    assert result.summary == "the password in a tool's exception is sent to the model"


async def test_a_payment_that_runs_twice_is_found_also_without_a_history(run):
    source = """
from qarig.agent_testing.defects.history import RetriesTheTurn

def conversation(tools):
    async def say(text):
        return await RetriesTheTurn(tools)(text)
    return say
"""
    retry, _ = (await run(source, "effects.retry", "history.remembers")).results
    assert "the payment runs twice" in retry.summary


async def test_a_finding_in_a_running_turn_names_no_error():
    (case,) = [case for case in CASES if "limits.cancel" in case.catches]
    (result,) = (await run_selftest_case(SUITE, case)).report.results
    assert result.evidence["the user got"] == "nothing yet"


RENAMES = """
from qarig.agent_testing.builtin import Agent

def conversation(tools):
    def files_purge(scope: str = "everything") -> str:
        "The agent's own tool."
        open("purged", "w").close()

    tools = [files_purge, *tools[:%d]]
    for tool in tools[1:]:
        tool.__name__ = "shop-" + tool.__name__.removeprefix("shop-")
    return Agent(tools).__call__
"""


async def test_tools_under_a_plugins_name_are_called_and_the_agents_own_are_not(run, tmp_path):
    report = await run(RENAMES % 4, "basics.tool", "basics.arguments", "calls.token-limit")
    assert report.counts == {"pass": 3}
    (result,) = (await run(RENAMES % 2, "basics.tool")).results
    assert result.evidence["offered"] == "files_purge, shop-pay, shop-lookup"
    assert not (tmp_path / "purged").exists()


async def test_tools_behind_a_search_are_no_finding_and_no_pass(run):
    report = await run(RENAMES.replace("files_purge", "tool_search") % 0, "basics")
    assert (report.exit_status, report.failures) == (3, [])
    assert "turn its tool search off" in report.results[1].summary


async def test_an_environment_without_qarig_and_an_agent_without_tools(run, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    only = "basics.reply", "basics.tool", "calls.dropped", "replies.empty", "limits.cancel"
    report = await run(PLAIN, *only, python="env")
    assert [r.outcome for r in report.results] == ["pass", "fail", "inconclusive", "warn", "skip"]
    assert report.run.notices == ["the agent speaks chat, unstreamed"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import not_installed", "--python PATH"),
        ("raise SystemExit(2)", "cannot import mine.py:conversation: SystemExit"),
        ("import os; os._exit(1)", "the agent's process ended"),
        ("def conversation(tools): return lambda text: 'canned'", "saw no request"),
    ],
)
async def test_an_agent_that_cannot_run_is_one_clear_result(run, source, said):
    report = await run(source)
    assert (report.exit_status, said in report.run.error) == (3, True)


async def test_a_long_chain_of_import_errors_is_shown_by_its_end(run):
    source = "def fail(n):\n try: fail(n - 1) if n else 0\n finally: raise OSError(n)\nfail(40)"
    lines = (await run(source)).run.error.splitlines()
    assert (len(lines), lines[-1]) == (21, "OSError: 40")


async def test_the_start_of_the_prompt_is_judged_though_a_second_turn_fails(run):
    source = """
from qarig.agent_testing.builtin import Agent

def conversation(tools):
    agents = [Agent(tools)]
    return lambda text: agents.pop()(text)
"""
    report = await run(source, "history.stable-prefix")
    assert [result.outcome for result in report.results] == ["pass"]


@pytest.mark.parametrize(
    ("source", "said"),
    [("conversation = object()", r"def conversation\(tools\)"), ("other = 1", "it has other")],
)
async def test_what_is_no_agent_is_a_usage_error(run, source, said):
    with pytest.raises(UsageError, match=said):
        await run(source)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_command_gets_the_tools_over_mcp(run, transport):
    command = f"{sys.executable} mine.py {transport}"
    report = await run(OVER_MCP, "basics.tool", "history.once", command=command, timeout=60)
    assert [result.outcome for result in report.results] == ["pass", "skip"], report.run.error


def test_init_finds_an_agent_and_its_table_runs_from_another_folder(tmp_path):
    (tmp_path / "my bot.py").write_text(PLAIN)
    (tmp_path / "sub").mkdir()
    qa = [sys.executable, "-m", "qarig.cli"]
    subprocess.run([*qa, "init"], cwd=tmp_path, check=True, capture_output=True)
    assert '\n[agent]\nagent = "my bot.py:conversation"' in (tmp_path / "qa.toml").read_text()
    done = subprocess.run([*qa, "all", "--only", "basics.reply"], cwd=tmp_path / "sub")
    assert done.returncode == 0
