"""Agent servers that do not do their job. This file is also the server and its driver."""

import collections
import contextlib
import functools
import http.server
import json
import os
import shlex
import sys
import threading
import urllib.request
import uuid

from qarig.kernel_testing import Driver, Item


class ChatDriver(Driver):
    stores = ()

    async def user(self, at, name):
        return name

    async def conversation(self, at, user, model_url):
        return uuid.uuid4().hex

    async def post(self, at, user, conversation, text):
        return self.posted(await self.request("POST", f"{at}/{user}/{conversation}", json=text))

    async def history(self, at, user, conversation):
        end = Item("terminal", state="finished")
        turns = await self.json("GET", f"{at}/{user}/{conversation}")
        return [item for q, a in turns for item in (Item("user", q), Item("assistant", a), end)]


class Chats(http.server.BaseHTTPRequestHandler):
    """It is healthy for `good` messages, and then it `hangs`, `refuses` or `dies`."""

    chats = collections.defaultdict(list)  # noqa: RUF012

    def do_GET(self):
        self.answer(200, self.chats[self.path])

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))
        good, then = int(sys.argv[1]), sys.argv[2]
        if sum(map(len, list(self.chats.values()))) >= good:
            if then == "dies":
                os._exit(1)
            if then == "hangs":
                threading.Event().wait(600)
            return self.answer(429, "slow down")
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        with urllib.request.urlopen(urllib.request.Request(url, body.encode(), key)) as reply:
            answer = json.load(reply)["choices"][0]["message"]["content"]
        self.chats[self.path].append([text, answer])
        return self.answer(200, None)

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def settings(good, then):
    return {
        "start": shlex.join([sys.executable, __file__, str(good), then]),
        "driver": f"{__file__}:ChatDriver",
        "replicas": 1,
        "timeout": 1,
        "only": ["basics.reply", "basics.history-order", "tenants.read"],
    }


def target(good, then, **changes):
    return functools.partial(contextlib.nullcontext, settings(good, then) | changes)


TARGETS = {
    "dead": target(0, "dies", start="exit 1"),
    "hangs": target(0, "hangs"),
    "refuses": target(0, "refuses"),
    "answers once": target(1, "refuses"),
    "dies half-way": target(9, "dies"),
}

if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chats).serve_forever()
