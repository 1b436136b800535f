"""A Gradio chat over an OpenAI-compatible model. With BROKEN set, a line break crashes it."""

import os

import gradio as gr
from openai import OpenAI

client = OpenAI()


def respond(message, history):
    if os.environ.get("BROKEN"):
        (message,) = message.splitlines()
    messages = [
        {"role": past["role"], "content": "".join(part["text"] for part in past["content"])}
        for past in history
    ]
    messages.append({"role": "user", "content": message})
    text = ""
    for chunk in client.chat.completions.create(model="fake-1", messages=messages, stream=True):
        if chunk.choices and chunk.choices[0].delta.content:
            text += chunk.choices[0].delta.content
            yield text


gr.ChatInterface(respond).launch(server_name="127.0.0.1", server_port=int(os.environ["PORT"]))
