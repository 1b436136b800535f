from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm

chat = Agent(name="helper", model=LiteLlm("openai/gpt-4.1"), instruction="Help the user.")
