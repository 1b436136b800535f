"""Real agents finish a tool loop on the fake model, with only the base URL changed."""

import pytest
from langchain.agents import create_agent
from pydantic_ai import Agent


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"hail in {city}"


@pytest.mark.parametrize(
    "model", ["openai-chat:fake-1", "openai-responses:fake-1", "anthropic:fake-1"]
)
async def test_pydantic_ai(fake_model, model):
    result = await Agent(model, tools=[get_weather]).run("What is the weather in Oslo?")
    assert "hail in Oslo" in result.output
    assert len(fake_model.journal) == 2


@pytest.mark.parametrize("model", ["openai:fake-1", "anthropic:fake-1"])
def test_langchain(fake_model, model):
    state = create_agent(model, [get_weather]).invoke({"messages": "What is the weather in Oslo?"})
    assert "hail in Oslo" in state["messages"][-1].text
    assert len(fake_model.journal) == 2
