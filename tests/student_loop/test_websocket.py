"""A send that fails in an app whose messages go by WebSocket."""

import sys

import pytest

from qarig.core import RunOptions, run_suite
from qarig.student_loop import SUITE, LoopSettings

SERVER = """import os, pathlib
from openai import OpenAI
from websockets.sync.server import serve

def page(connection, request):
    if request.path != "/socket":
        response = connection.respond(200, pathlib.Path("index.html").read_text())
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/html"
        return response

def chat(socket, model=OpenAI().chat.completions):
    for content in socket:
        reply = model.create(model="m", messages=[{"role": "user", "content": content}])
        socket.send(reply.choices[0].message.content)

serve(chat, "127.0.0.1", int(os.environ["PORT"]), process_request=page).serve_forever()
"""
SOCKET = """<script>let socket, unanswered;
(function connect() {
  socket = new WebSocket("socket");
  socket.onmessage = ({ data }) => { unanswered = null; add(data) };
  socket.onclose = () => { setTimeout(connect, 300); if (unanswered) { ON_LOSS } };
})()</script>"""


@pytest.mark.parametrize(
    ("on_loss", "outcome"),
    [
        ("", "fail"),
        ("add('The connection was lost.')", "pass"),
        ("setTimeout(() => { socket.onopen = () => socket.send(unanswered) }, 300)", "pass"),
    ],
    ids=["silent", "tells", "sends-again"],
)
async def test_a_message_on_a_dead_socket_is_not_lost_in_silence(
    on_loss, outcome, tmp_path, chat_page
):
    page = chat_page("socket.send(unanswered = message)", SOCKET.replace("ON_LOSS", on_loss))
    (tmp_path / "index.html").write_text(page)
    (tmp_path / "app.py").write_text(SERVER)
    settings = LoopSettings(start=f"{sys.executable} app.py", cwd=tmp_path)
    report = await run_suite(SUITE, settings, RunOptions(only=("input.failed-send",)), keep=False)
    (result,) = report.results
    assert (result.outcome, "looks sent" in result.summary) == (outcome, outcome == "fail")
