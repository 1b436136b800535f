import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal

from qarig.core import Policy, RunOptions
from qarig.core.running.execution import new_run
from qarig.student_loop import SUITE, LoopSettings, StepFailed
from qarig.student_loop.harness.launch import BrowserEnvironment, RunningApp
from qarig.student_loop.record import Record

CHAT = """<!doctype html><meta charset=utf-8><meta name=viewport content="width=device-width">
<h1>Chat</h1>BEFORE<div id=log style="white-space: pre-wrap; overflow-wrap: anywhere"></div>
<form id=form><textarea id=box placeholder=Message></textarea><button>Send</button></form>
<script>
let turn = 0;
const add = (text, className = "") =>
  log.appendChild(Object.assign(document.createElement("div"), { textContent: text, className }));
const reply = () => `Reply number ${turn} has a few plain words.`;
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
form.onsubmit = async (event) => {
  event.preventDefault();
  const message = box.value;
  turn++; add(message); box.value = "";
  ANSWER
};
</script>"""


@pytest.fixture
def chat_page():
    """A page whose script answers with the given code."""
    return lambda answer="add(reply())", before="": CHAT.replace("ANSWER", answer).replace(
        "BEFORE", before
    )


@pytest.fixture
def serve():
    """Serves paths: a page, JSON data, `(status, headers, body)`, or a function that gives one."""
    with contextlib.ExitStack() as stack:

        def start(routes):
            hits = []

            class Handler(BaseHTTPRequestHandler):
                def answer(self):
                    hits.append(self.path)
                    self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                    found = routes.get(self.path.partition("?")[0], (404, {}, ""))
                    found = found(self) if callable(found) else found
                    status, headers, body = found if isinstance(found, tuple) else (200, {}, found)
                    kind = "text/html" if isinstance(body, str) else "application/json"
                    with contextlib.suppress(OSError):
                        self.send_response(status)
                        for name, value in ({"content-type": kind} | headers).items():
                            self.send_header(name, value)
                        self.end_headers()
                        self.wfile.write(
                            (body if kind == "text/html" else json.dumps(body)).encode()
                        )

                do_GET = do_POST = answer  # noqa: N815

                def log_message(self, *_):
                    pass

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", hits=hits)

        yield start


@pytest.fixture(scope="module")
def browser_environment(tmp_path_factory):
    """One Chromium for a module, in an event loop of its own."""
    settings = LoopSettings(url="http://127.0.0.1:1")
    run = new_run(SUITE, settings, RunOptions(), tmp_path_factory.mktemp("browser"))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(
            BrowserEnvironment(settings, run).started()
        ) as environment,
    ):
        yield portal, environment


@pytest.fixture
def play(browser_environment, tmp_path):
    """Plays a journey at a URL, and gives its record, with `reported` for the checks that fired."""
    portal, environment = browser_environment

    async def visit(url, journey, policy, settings):
        run = new_run(SUITE, settings, RunOptions(), tmp_path)
        run.policy, run.sanitizer = policy, policy.sanitizer()
        record = Record("test")
        async with environment.separate(settings, run).user(RunningApp(url), record) as user:
            with contextlib.suppress(StepFailed):
                await journey(user.student)
        record.reported = {str(problem.check) for problem in record.problems}
        return record

    def play(url, journey, policy=None, **settings):
        return portal.call(
            visit, url, journey, policy or Policy(), LoopSettings(url=url, **settings)
        )

    return play
