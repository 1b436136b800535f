"""Real agents on the fake model, through to the model seeing a late result."""

import asyncio
import base64
import io
from functools import partial

import pytest
from PIL import Image
from pydantic import BaseModel

from qarig.core import run_suite, wait_for
from qarig.tool_offload import SUITE, Conversation, Offloader, OffloadSettings, WakeupDispatcher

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
    return lambda text: agent.reply(UserMsg("user", text)) if text else middleware.wake(agent)


def langchain_agent(offloader, tool, fake):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from qarig.tool_offload.frameworks.langchain import OffloadMiddleware

    middleware = [OffloadMiddleware(offloader, CHAT)]
    agent = create_agent(
        "openai:fake-1", [tool], middleware=middleware, checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "1"}}
    return lambda text: (
        agent.ainvoke({"messages": text}, config) if text else middleware[0].wake(agent, config)
    )


def pydantic_agent(offloader, tool, fake):
    from pydantic_ai import Agent

    from qarig.tool_offload.frameworks.pydantic_ai import OffloadCapability

    capability = OffloadCapability(offloader, CHAT)
    agent = Agent("openai-chat:fake-1", tools=[tool], capabilities=[capability])
    history = []

    async def run(text):
        start = partial(agent.run, text) if text else partial(capability.wake, agent)
        history[:] = (await start(message_history=history)).all_messages()

    return run


class Forecast(BaseModel):
    sky: str


def rich_result(make):
    """A model object and a blue image, as each framework's tools return them."""
    Image.new("RGB", (8, 8), "blue").save(file := io.BytesIO(), "PNG")
    data, forecast = base64.b64encode(file.getvalue()).decode(), Forecast(sky="hail")
    if make is pydantic_agent:
        from pydantic_ai import BinaryContent, ToolReturn

        return ToolReturn(
            forecast, content=["Map:", BinaryContent(file.getvalue(), media_type="image/png")]
        )
    text = f"{forecast.model_dump_json()} Map:"
    if make is langchain_agent:
        return [
            {"type": "text", "text": text},
            {"type": "image", "base64": data, "mime_type": "image/png"},
        ]
    from agentscope.message import Base64Source, DataBlock, TextBlock
    from agentscope.tool import ToolChunk

    image = DataBlock(source=Base64Source(data=data, media_type="image/png"))
    return ToolChunk(content=[TextBlock(text=text), image])


@pytest.mark.parametrize("kind", ["text", "error", "rich"])
@pytest.mark.parametrize("make", [agentscope_agent, langchain_agent, pydantic_agent])
async def test_the_model_sees_the_late_result(fake_model, make, kind):
    release = asyncio.Event()

    async def build_report(city: str):
        """Build a report."""
        await release.wait()
        if kind == "error":
            raise OSError("no paper at postgres://app:hunter22@db/x")
        return rich_result(make) if kind == "rich" else f"hail in {city}"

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
    wanted = {
        "text": ["hail in Oslo"],
        "error": ["has failed", "no paper"],
        "rich": ['{"sky":"hail"}', "Map:", "\nblue"],
    }
    assert [part for part in wanted[kind] if part not in prompt] == []
    assert "hunter22" not in prompt


async def test_agentscopes_own_passes_the_basics_and_shows_its_faults():
    report = await run_suite(SUITE, OffloadSettings(target="agentscope", timeout=3), keep=False)
    outcomes = {result.id: result.outcome for result in report.results}
    print("\n".join(f"{r.outcome} {r.id} {r.summary}" for r in report.results))
    assert {outcome for name, outcome in outcomes.items() if name.startswith("basics")} == {"pass"}
    assert [o for name, o in outcomes.items() if name.startswith("faults")] == [
        *["fail"] * 8,
        "skip",
    ]
