"""The server of `kernel.py`: `python kernel_server.py GOOD hangs|refuses|dies`."""

import collections
import http.server
import json
import os
import sys
import threading
import urllib.request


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


if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chats).serve_forever()
