"""Chat apps that `qa loop` must not pass. As a script, this is the app: `loop.py KIND`."""

import json
import os
import shlex
import sys
import threading
import traceback
import urllib.request
from contextlib import nullcontext
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE = """<!doctype html><meta charset=utf-8><meta name=viewport content="width=device-width">
<h1>Chat</h1><div id=log style="overflow-wrap: anywhere"></div>
<form id=form><textarea id=box placeholder=Message></textarea><button>Send</button></form>
<script>
const add = (className, textContent) =>
  log.append(Object.assign(document.createElement("p"), { className, textContent }));
form.onsubmit = async (event) => {
  event.preventDefault();
  const body = box.value;
  box.value = "";
  add("user", body);
  add("assistant", await (await fetch("/ask", { method: "POST", body })).text());
};
</script>"""
APOLOGY = "I could not answer that just now."


def ask_model(message, role="user"):
    body = {"model": "m", "messages": [{"role": role, "content": message}]}
    headers = {
        "content-type": "application/json",
        "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
    }
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), headers)
    ) as answer:
        return json.load(answer)["choices"][0]["message"]["content"]


class App(BaseHTTPRequestHandler):
    asked = 0

    def do_GET(self, text=PAGE, status=200):
        self.send_response(status)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        message = self.rfile.read(int(self.headers["content-length"])).decode()
        App.asked += 1
        match sys.argv[1], App.asked:
            case "hangs", _:
                threading.Event().wait(600)
            case "refuses", _:
                self.do_GET("Too many requests, so try again later.", 429)
            case "is refused", _:
                try:
                    ask_model(message, role="student")
                except OSError:
                    self.do_GET(APOLOGY)
            case "raises", _:
                try:
                    raise LookupError(f"no model takes the key {os.environ['OPENAI_API_KEY']}")
                except LookupError:
                    traceback.print_exc()
                    self.do_GET("", 500)
            case "answers once" | "dies half-way", 1:
                self.do_GET(ask_model(message))
            case "dies half-way", _:
                os._exit(1)
            case _:
                self.do_GET(APOLOGY)


def settings(kind):
    return {
        "start": shlex.join([sys.executable, __file__, kind]),
        "journey": str(Path(__file__).with_suffix(".toml")),
        "reply_timeout": 0.5 if kind == "hangs" else 3,
    }


KINDS = ("dead", "hangs", "refuses", "answers once", "dies half-way")
TARGETS = {kind: partial(nullcontext, settings(kind)) for kind in KINDS}

if __name__ == "__main__" and sys.argv[1] != "dead":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), App).serve_forever()
