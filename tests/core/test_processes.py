import json
import os
import re
import signal
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from qarig.core import (
    AppSettings,
    CannotRunError,
    Child,
    Sanitizer,
    find_program,
    free_port,
    model_variables,
    start_app,
    wait_for_sync,
)
from qarig.core.processes.apps import wait_until_ready
from qarig.core.processes.tree import alive

# A grandchild that leaves its session and its parent, and one that ignores SIGTERM.
FAMILY = """
import os, signal, threading
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
os.write(1, b"%d\\n" % os.getpid())
threading.Event().wait(120)
"""
OWNER = f"""
import sys, threading
from qarig.core import Child, temp_folder
with temp_folder() as folder, Child([sys.executable, "-c", {FAMILY!r}]) as child:
    child.wait_ready_sync(lambda: child.output.count("\\n") == 2)
    print(folder, *child.output.split(), flush=True)
    try:
        threading.Event().wait(120)
    finally:
        child.stop(grace=0.1)
"""
OWNER_OF_A_FOLDER = """
import threading
from qarig.core import temp_folder
with temp_folder() as folder:
    print(folder, flush=True)
    threading.Event().wait(120)
"""
# The watchdog is given the stranger's id, as when the system has used every other one.
OWNER_OF_A_DEAD_CHILD = """
import sys
from qarig.core import Child
from qarig.core.processes.watchdog import WATCHDOG
dead = Child(["true"])
WATCHDOG.tell("tree", dead._tag, int(sys.argv[1]))
dead.wait()
"""
SHOW_ENVIRONMENT = """
import http.server, json, os
class Show(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(dict(os.environ)).encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Show).serve_forever()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_its_owner(number):
    with Child([sys.executable, "-c", OWNER]) as owner:
        owner.wait_ready_sync(lambda: "\n" in owner.output)
        folder, *pids = owner.output.split()
        family = [psutil.Process(int(pid)) for pid in pids]
        os.kill(owner.pid, number)
        wait_for_sync(lambda: not any(map(alive, family)) and not Path(folder).exists(), timeout=30)
    assert len(family) == 2


@pytest.mark.parametrize("number", [0, signal.SIGTERM, signal.SIGSTOP])
@pytest.mark.parametrize("end", [Child.stop, Child.kill])
def test_an_owner_that_is_ended_with_its_whole_tree_leaves_no_folder(number, end):
    with Child([sys.executable, "-c", OWNER_OF_A_FOLDER]) as owner:
        owner.wait_ready_sync(lambda: "\n" in owner.output)
        family = list(map(psutil.Process, owner.pids()))
        owner.signal(number)
        end(owner)
    assert not Path(owner.output.strip()).exists()
    assert [alive(process) for process in family] == [False, False]


def test_a_stranger_that_got_a_dead_childs_id_is_left_alone():
    with Child(["sleep", "120"]) as stranger, Child(["true"]) as dead:
        dead.wait()
        dead.pid = stranger.pid  # as when the system has used every other id
        assert dead.pids() == []
        dead.stop()
        assert stranger.running


def test_the_watchdog_leaves_that_stranger_alone_too():
    with Child(["sleep", "120"]) as stranger:
        with Child([sys.executable, "-c", OWNER_OF_A_DEAD_CHILD, str(stranger.pid)]) as owner:
            assert owner.wait() == 0, owner.output
        assert stranger.running


def test_an_early_death_shows_a_sanitized_tail(tmp_path):
    with Sanitizer(secrets=["the-secret"]).activate():
        child = Child("printf 'the-sec'; printf 'ret is bad'; exit 4", log=tmp_path / "log")
    with child, pytest.raises(CannotRunError, match=r"(?s)status 4.*\[REDACTED\] is bad"):
        child.wait_ready_sync(lambda: False)
    assert (tmp_path / "log").read_text() == "[REDACTED] is bad"
    assert child.output == "the-secret is bad"


def test_a_missing_program_and_one_that_never_gets_ready():
    with pytest.raises(CannotRunError, match="cannot start"):
        Child(["no-such-program-here"])
    with Child("read line", stdin=-1) as child, pytest.raises(CannotRunError, match="not ready"):
        child.wait_ready_sync(lambda: False, timeout=0.1)


async def test_an_app_gets_the_fake_and_not_the_users_keys(monkeypatch, tmp_path):
    for name in (
        "OPENAI_API_KEY",
        "OPENAI_API_BASE",
        "GROQ_API_KEY",
        "XAI_API_KEY",
        "DATABASE_URL",
    ):
        monkeypatch.setenv(name, "the-users-own")
    (tmp_path / "show.py").write_text(SHOW_ENVIRONMENT)
    start = f"JSON='{{\"a\": {{port}}}}' {sys.executable} show.py"
    settings = AppSettings(
        start=start,
        cwd=tmp_path,
        env={"LLM": "{OPENAI_BASE_URL}", "PEER": "{WORKER_URL}"},
        pass_env=["XAI_API_KEY"],
        processes=[{"name": "worker", "start": start, "ready": "port"}],
    )
    async with start_app(settings, model_variables("http://127.0.0.1:1")) as app:
        async with httpx.AsyncClient() as client:
            seen = (await client.get(app.url)).json()
        children = [app.child, app.beside["worker"].child]
    assert [name for name, value in seen.items() if value == "the-users-own"] == ["XAI_API_KEY"]
    assert (seen["LLM"], seen["PEER"]) == ("http://127.0.0.1:1/v1", app.beside["worker"].url)
    assert json.loads(seen["JSON"]) == {"a": app.port}
    assert "PYTEST_CURRENT_TEST" in os.environ.keys() - seen.keys()
    assert not any(child.running for child in children)


async def test_a_secret_in_an_apps_env_stays_out_of_its_log_and_its_error(tmp_path):
    settings = AppSettings(
        start="echo got $SHOP_TOKEN; exit 1", env={"SHOP_TOKEN": "plain1234word"}
    )
    with Sanitizer().activate(), pytest.raises(CannotRunError, match=r"got \[REDACTED\]"):
        await start_app(settings, {}, logs=tmp_path).__aenter__()
    assert (tmp_path / "app.log").read_text() == "got [REDACTED]\n"


ANSWERS_501 = """
import sys, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
if address := sys.argv[1:]:
    server = HTTPServer((address[0], int(address[1])), BaseHTTPRequestHandler)
    threading.Thread(target=server.serve_forever).start()
print("started", flush=True)
threading.Event().wait(60)
"""


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("127.0.0.1 0", r"listens on port \d+, but was given \d+. Put {port}"),
        ("127.0.0.2 {}", "listens on 127.0.0.2, and qarig calls 127.0.0.1"),
        ("127.0.0.1 {}", "GET / gets no answer below 500"),
        ("", r"has not opened its port, \d+"),
    ],
)
async def test_an_app_that_never_gets_ready_is_told_why(address, cause, monkeypatch, capsys):
    monkeypatch.setattr("qarig.core.processes.apps._EXPLAIN_AFTER", -1)
    port = free_port()
    async with Child([sys.executable, "-c", ANSWERS_501, *address.format(port).split()]) as child:
        child.wait_ready_sync(lambda: "started" in child.output)
        with pytest.raises(CannotRunError, match=cause):
            await wait_until_ready(child, port, AppSettings(start_timeout=0.5))
    (while_waiting,) = capsys.readouterr().err.splitlines()
    assert re.match(f"qa: still waiting for the command. .*{cause}", while_waiting)


async def test_a_slow_app_that_is_ready_at_last_is_not_blamed(monkeypatch, capsys):
    monkeypatch.setattr("qarig.core.processes.apps._EXPLAIN_AFTER", -1)
    port = free_port()
    async with Child([sys.executable, "-c", ANSWERS_501, "127.0.0.1", str(port)]) as child:
        child.wait_ready_sync(lambda: "started" in child.output)
        await wait_until_ready(child, port, AppSettings(ready="port"))
    assert capsys.readouterr().err == ""


def test_a_missing_program_says_how_to_install_it(monkeypatch, tmp_path):
    assert (find_program("postgres").parent / "initdb").exists()
    monkeypatch.setenv("QA_POSTGRES", str(tmp_path))
    with pytest.raises(CannotRunError, match=r"Install it with `.*postgresql"):
        find_program("postgres")
