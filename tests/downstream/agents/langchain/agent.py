from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic

chat = create_agent("openai:gpt-4.1", system_prompt="Help the user.")
anthropic = create_agent(
    ChatAnthropic(model="claude-sonnet-4-5", thinking={"type": "enabled", "budget_tokens": 1024})
)
