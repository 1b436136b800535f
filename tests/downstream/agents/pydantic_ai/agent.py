from pydantic_ai import Agent

responses = Agent("openai-responses:gpt-4.1", instructions="Help the user.")
chat = Agent("openai-chat:gpt-4.1", instructions="Help the user.")
gemini = Agent("google:gemini-3-flash-preview", instructions="Help the user.")
