"""Real agents on the fake model, through to the model seeing a late result."""

import asyncio

import pytest

from qarig.core import run_suite, wait_for
from qarig.tool_offload import SUITE, Conversation, Offloader, Settings, WakeupDispatcher

CHAT = Conversation("user", "session", "agent")


def agentscope_agent(offloader, tool, fake):
    from agentscope.agent import Agent
    from agentscope.credential import OpenAICredential
    from agentscope.message import UserMsg
    from agentscope.model import OpenAIChatModel
    from agentscope.tool import FunctionTool, Toolkit

    from qarig.tool_offload.frameworks.agentscope import ALLOWED, OffloadMiddleware

    middleware = OffloadMiddleware(offloader, CHAT)
    model = OpenAIChatModel(OpenAICredential(api_key=fake.key, base_url=f"{fake.url}/v1"), "fake-1")
    toolkit = Toolkit([FunctionTool(tool, permission=ALLOWED), *middleware.tools])
    agent = Agent("agent", "Help.", model, toolkit, middlewares=[middleware])
    return lambda text: agent.reply(text and UserMsg("user", text))


def langchain_agent(offloader, tool, fake):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from qarig.tool_offload.frameworks.langchain import OffloadMiddleware

    middleware = [OffloadMiddleware(offloader, CHAT)]
    agent = create_agent(
        "openai:fake-1", [tool], middleware=middleware, checkpointer=InMemorySaver()
    )
    return lambda text: agent.ainvoke(
        {"messages": text or []}, {"configurable": {"thread_id": "1"}}
    )


def pydantic_agent(offloader, tool, fake):
    from pydantic_ai import Agent

    from qarig.tool_offload.frameworks.pydantic_ai import OffloadCapability

    agent = Agent(
        "openai-chat:fake-1", tools=[tool], capabilities=[OffloadCapability(offloader, CHAT)]
    )
    history = []

    async def run(text):
        history[:] = (await agent.run(text or "Go on.", message_history=history)).all_messages()

    return run


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("make", [agentscope_agent, langchain_agent, pydantic_agent])
async def test_the_model_sees_the_late_result(fake_model, make, fails):
    release = asyncio.Event()

    async def build_report(city: str) -> str:
        """Build a report."""
        await release.wait()
        if fails:
            raise OSError("no paper")
        return f"hail in {city}"

    fake_model.configure(allowed_tools=["build_report"])
    fake_model.rule("Noted.", contains="<system-notification>")
    async with Offloader(deadline=0.1) as offloader:
        run, woken = make(offloader, build_report, fake_model), asyncio.Event()

        async def wake(conversation):
            await run(None)
            woken.set()

        async with WakeupDispatcher(offloader.bus, wake):
            await run("Report on Oslo.")
            asked = fake_model.journal[-1].request
            assert "background" in asked.results[0].text
            assert {"ToolStop", "ToolList"} <= {tool.name for tool in asked.tools}
            release.set()
            await wait_for(woken.is_set, timeout=30)
    prompt = fake_model.journal[-1].request.prompt
    assert prompt.count("<system-notification>") == 1
    assert all(
        part in prompt for part in (("has failed", "no paper") if fails else ("hail in Oslo",))
    )


async def test_agentscopes_own_passes_the_basics_and_shows_its_faults():
    report = await run_suite(SUITE, Settings(target="agentscope"), keep=False)
    outcomes = {result.id: result.outcome for result in report.results}
    print("\n".join(f"{r.outcome} {r.id} {r.summary}" for r in report.results))
    assert {outcome for name, outcome in outcomes.items() if name.startswith("basics")} == {"pass"}
    assert [o for name, o in outcomes.items() if name.startswith("faults")] == ["fail"] * 9
