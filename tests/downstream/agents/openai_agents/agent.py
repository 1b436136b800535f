from agents import Agent, OpenAIChatCompletionsModel
from openai import AsyncOpenAI

responses = Agent(name="helper", instructions="Help the user.")
chat = responses.clone(model=OpenAIChatCompletionsModel("gpt-4.1", AsyncOpenAI()))
