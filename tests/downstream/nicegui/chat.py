"""A NiceGUI chat over an OpenAI-compatible model."""

import os

from nicegui import ui
from openai import AsyncOpenAI, OpenAIError

client = AsyncOpenAI()


@ui.page("/")
def page():
    history = []

    async def send():
        question, box.value = box.value, ""
        history.append({"role": "user", "content": question})
        with log:
            ui.chat_message(question, name="You", sent=True)
            with ui.chat_message(name="Bot"):
                reply = ui.markdown()
            spinner = ui.spinner(type="dots")
        box.disable()
        try:
            stream = await client.chat.completions.create(
                model="fake-1", messages=history, stream=True
            )
            async for chunk in stream:
                if chunk.choices and chunk.choices[0].delta.content:
                    reply.content += chunk.choices[0].delta.content
            history.append({"role": "assistant", "content": reply.content})
        except OpenAIError:
            ui.notify("The model could not answer.", type="negative")
        finally:
            spinner.delete()
            box.enable()
        ui.run_javascript("scrollTo(0, document.body.scrollHeight)")

    log = ui.column().classes("w-full items-stretch").style("overflow-wrap: anywhere")
    with ui.footer().classes("bg-white"):
        box = ui.input(placeholder="Message").classes("w-full").on("keydown.enter", send)


ui.run(host="127.0.0.1", port=int(os.environ["PORT"]), show=False, reload=False)
