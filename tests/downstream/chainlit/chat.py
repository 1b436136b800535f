"""A Chainlit chat over an OpenAI-compatible model. With BROKEN set, it shows the model's key."""

import os

import chainlit as cl
from openai import AsyncOpenAI

client = AsyncOpenAI()


@cl.on_message
async def respond(message):
    reply = cl.Message(content="")
    messages = cl.chat_context.to_openai()
    stream = await client.chat.completions.create(model="fake-1", messages=messages, stream=True)
    async for chunk in stream:
        if chunk.choices and chunk.choices[0].delta.content:
            await reply.stream_token(chunk.choices[0].delta.content)
    if os.environ.get("BROKEN"):
        await reply.stream_token(f"\n\nBilled to {client.api_key}")
    await reply.send()
