"""Each real client runs on the fake, and must send no field that its profile lacks."""

import asyncio
import os
import runpy
import subprocess
from pathlib import Path

import pytest
from pydantic import BaseModel

from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.builder import RequestBuilder, Thought
from qarig.model_conformance.grammar.profiles import PROFILES
from qarig.model_conformance.grammar.shapes import shapes
from qarig.model_fake import Reply, ToolCall

CLIENTS = runpy.run_path(str(Path(__file__).with_name("clients.py")))
QUESTION, THANKS = "What is the weather in Oslo?", "echo:Thanks"


class Place(BaseModel):
    city: str
    country: str | None = None


def get_weather(place: Place, days: int = 1) -> str:
    """Get the weather in a place."""
    return "hail"


def claude_code(fake, dialect, home):
    (home / "work").mkdir()
    (home / "work/note.txt").write_text("WALNUT")
    calls = [ToolCall(name="Read", arguments={"file_path": f}) for f in ("note.txt", "none.txt")]
    fake.rule(Reply(text="Reading.", tool_calls=calls), times=1, tool="Read")
    fake.configure(allowed_tools=[])
    CLIENTS["claude"](fake, home, "-p", "Read the notes")
    CLIENTS["claude"](fake, home, "--continue", "-p", THANKS)


def codex(fake, dialect, home):
    fake.configure(allowed_tools=[])
    fake.rule(ToolCall(name="exec", arguments='text("WALNUT")'), times=1, tool="exec")
    CLIENTS["codex"](fake, home, "Compute it")
    CLIENTS["codex"](fake, home, "resume", "--last", THANKS)
    # For a model that it does not know, it offers its tools in another way.
    fake.rule(ToolCall(name="exec_command", arguments={"cmd": "true"}), times=1, tool=True)
    CLIENTS["codex"](fake, home, "-m", "my-model", "Run it")


def vercel_ai(fake, dialect, home):
    env = {name: os.environ[name] for name in ("PATH", "CLIENTS_BIN")} | fake.env()
    for model in ("fake-1", "gpt-5"):
        command = ["node", Path(__file__).with_name("vercel_ai.mjs"), dialect, model]
        subprocess.run(command, env=env, cwd=home, check=True, timeout=120)


def openai_agents(fake, dialect, home):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if dialect == "chat" else agents.OpenAIResponsesModel
    tools = [agents.function_tool(get_weather)]
    client = AsyncOpenAI()
    agent = agents.Agent("a", instructions="Be brief.", model=kind("fake-1", client), tools=tools)

    async def converse():
        first = await agents.Runner.run(agent, QUESTION)
        later = [*first.to_input_list(), {"role": "user", "content": THANKS}]
        async for _ in agents.Runner.run_streamed(agent, later).stream_events():
            pass
        await client.close()

    asyncio.run(converse())


def langchain(fake, dialect, home):
    from langchain.agents import create_agent

    model = "openai:fake-1" if dialect == "chat" else "anthropic:fake-1"
    agent = create_agent(model, [get_weather], system_prompt="Be brief.")
    history = agent.invoke({"messages": QUESTION})["messages"]
    list(agent.stream({"messages": [*history, THANKS]}, stream_mode="messages"))


def pydantic_ai(fake, dialect, home):
    from pydantic_ai import Agent

    vendor = "anthropic" if dialect == "messages" else f"openai-{dialect}"
    agent = Agent(f"{vendor}:fake-1", instructions="Be brief.", tools=[get_weather])
    agent.run_sync(THANKS, message_history=agent.run_sync(QUESTION).all_messages())


def shapes_of(profile):
    found = set()
    for name in profile.features:
        thoughts = dict.fromkeys((False, True), Thought("A thought.", "signature"))
        FEATURES[name].write(request := RequestBuilder(profile.dialect, "", thoughts=thoughts))
        found |= shapes(request.finish("m"))
    return found


@pytest.mark.parametrize("profile", PROFILES, ids=lambda p: f"{p.client}-{p.dialect}")
def test_the_profile_has_the_clients_shapes(fake_model, tmp_path, profile):
    globals()[profile.client.replace("-", "_")](fake_model, profile.dialect, tmp_path)
    exchanges = fake_model.journal
    assert {(e.request.dialect, e.status) for e in exchanges} == {(profile.dialect, 200)}
    assert any(exchange.request.results for exchange in exchanges)
    sent = set().union(*(shapes(exchange.request.body) for exchange in exchanges))
    assert not (missing := sorted(sent - shapes_of(profile))), " ".join(missing)
