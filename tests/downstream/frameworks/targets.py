"""LangChain's and Pydantic AI's models, under the adapter checks."""

from anthropic import AsyncAnthropic
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from qarig.model_conformance import Capabilities, Expect, ModelInfo
from qarig.model_conformance.bridges.langchain import langchain_target
from qarig.model_conformance.bridges.pydantic_ai import pydantic_ai_target

ABLE = Capabilities(tools=True, vision=True, reasoning=True, caching=True, documents=True)
INFO = ModelInfo(
    id="fake-1", name="Fake", context_window=128_000, max_output_tokens=8000, capabilities=ABLE
)
CACHING, THINKING = Expect(caching=True), Expect(caching=True, thinking=True)


def client(upstream, path=""):
    return {
        "base_url": upstream.url + path,
        "api_key": upstream.key,
        "max_retries": 0,
        "timeout": 4,
    }


langchain_openai = langchain_target(
    lambda up: ChatOpenAI(model="fake-1", stream_usage=True, **client(up, "/v1")),
    INFO,
    expect=CACHING,
    timeout=4,
)
langchain_anthropic = langchain_target(
    lambda up: ChatAnthropic(model="fake-1", **client(up)),
    INFO,
    expect=THINKING,
    thinking={"thinking": {"type": "enabled", "budget_tokens": 2000}},
    timeout=4,
)
pydantic_ai_openai = pydantic_ai_target(
    lambda up: OpenAIChatModel(
        "fake-1", provider=OpenAIProvider(openai_client=AsyncOpenAI(**client(up, "/v1")))
    ),
    INFO,
    expect=CACHING,
    timeout=4,
)
pydantic_ai_anthropic = pydantic_ai_target(
    lambda up: AnthropicModel(
        "fake-1", provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**client(up)))
    ),
    INFO,
    expect=THINKING,
    timeout=4,
)
