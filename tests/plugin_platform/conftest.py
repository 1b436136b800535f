import json
import textwrap
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

ENTRY = """
import asyncio, os, subprocess, sys, time

class Plugin:
    def __init__(self, options):
        self.options, self.host = options, options.host
    def health(self):
        return True
    async def echo(self, input):
        return input
    async def relay(self, input):
        try:
            return {"value": await getattr(self.host, input[0])(*input[1:])}
        except Exception as error:
            return {"code": error.code}
    async def run(self, input):
        scope = {**globals(), "self": self}
        exec("async def body():\\n " + input.replace("\\n", "\\n "), scope)
        return await scope["body"]()
METHODS

def create_plugin(options):
    return Plugin(options)
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "plugins").mkdir()
    return tmp_path / "plugins"


@pytest.fixture
def package(root):
    """Writes a plugin: `echo` answers its input, `run` runs it, `relay` makes it a host call."""

    def write(key="sample", methods="", *, runtime=(), operations=(), **manifest):
        known = [
            {"key": f"{key}.{name}", "handlerName": name, "timeoutMs": 60_000, "aliases": [name]}
            for name in ("echo", "run", "relay")
        ]
        limits = {"timeoutMs": 60_000, "memoryMb": 256, "maxConcurrency": 1, **dict(runtime)}
        extra = [{"timeoutMs": 60_000, **operation} for operation in operations]
        base = {"key": key, "version": "1.0.0", "entry": "main.py", "runtime": limits}
        folder = root / key
        folder.mkdir(exist_ok=True)
        text = json.dumps(base | {"operations": known + extra} | manifest, indent=1)
        (folder / "plugin.json").write_text(text)
        methods = textwrap.indent(textwrap.dedent(methods), "    ")
        (folder / "main.py").write_text(ENTRY.replace("METHODS", methods))
        return folder

    return write


@pytest.fixture
def web():
    """Starts a loopback server from `path -> (status, headers, body)`, or a function for one."""

    def start(routes):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append(self.path)
                route = routes[self.path]
                status, headers, body = route() if callable(route) else route
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start
