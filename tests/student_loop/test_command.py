"""`qa loop` and the fixture, as a user meets them."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from qarig.core import free_port, read_report, wait_for_sync
from qarig.student_loop import StepFailed
from qarig.wire_log import read_messages

QA = [sys.executable, "-m", "qarig.cli"]


@pytest.fixture
def qa(tmp_path):
    def run(*words, **env):
        options = {"cwd": tmp_path, "env": os.environ | env, "capture_output": True, "text": True}
        done = subprocess.run([*QA, *words], **options)
        return done.returncode, done.stdout + done.stderr

    return run


def test_the_built_in_tutor_passes_and_leaves_its_evidence(qa, tmp_path):
    status, said = qa("loop", "--out", "out", "--trace")
    assert status == 0, said
    out = tmp_path / "out"
    results = {result.id: result for result in read_report(out).results}
    steps = results["journey.steps"].evidence["steps"]
    assert all((out / step["screenshot"]).stat().st_size > 5000 for step in steps)
    assert results["reply.arrives"].evidence["first_text_ms"]["median"] > 0
    roles = [message["role"] for message in read_messages(out / "conversations" / "journey")]
    assert roles == ["user", "assistant"] * 2
    assert (out / "data" / "app" / "progress.db").is_file()
    assert (out / "unsanitized-trace-journey.zip").is_file()


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["http://127.0.0.1:DEAD"], {}, "nothing answers at"),
        (["--start", "echo no such module; exit 4"], {}, "no such module"),
        ([], {"QA_CHROMIUM": "/nowhere"}, "Chromium is not at /nowhere"),
    ],
)
def test_what_cannot_run_is_one_message_and_status_3(qa, words, env, message):
    status, said = qa("loop", *(word.replace("DEAD", str(free_port())) for word in words), **env)
    assert status == 3
    assert message in said
    assert "Traceback" not in said


def test_bad_input_is_refused_before_a_browser_is_looked_for(qa, tmp_path):
    (tmp_path / "j.toml").write_text("[[steps]]\nclik = 'a'")
    status, said = qa("loop", "--journey", "j.toml", QA_CHROMIUM="/nowhere")
    assert (status, "j.toml:2" in said) == (2, True)
    (tmp_path / ".qa").mkdir()
    (tmp_path / ".qa" / "repair-ledger.jsonl").write_text('{"issue_class": "slow"}\n' * 3)
    status, said = qa("loop", "--issue-class", "slow", QA_CHROMIUM="/nowhere")
    assert (status, "3 repair attempts" in said) == (2, True)


def test_a_data_path_outside_the_run_is_refused(qa, tmp_path):
    (tmp_path / "qa.toml").write_text("[loop]\nstart = 'touch ran'\nenv.APP_DATA_DIR = '../../x'")
    status, said = qa("loop")
    assert (status, "leads outside" in said) == (2, True)
    assert not (tmp_path / "ran").exists()


def test_the_process_that_serves_the_page_is_waited_for(qa, tmp_path, chat_page):
    (tmp_path / "ui").mkdir()
    (tmp_path / "ui" / "index.html").write_text(chat_page())
    (tmp_path / "j.toml").write_text("steps = [{ ask = 'Hello.', expect_reply = 'number 1' }]")
    server = f"{sys.executable} -m http.server --bind 127.0.0.1 {{port}}"
    (tmp_path / "qa.toml").write_text(
        f"[loop]\nstart = '{server}'\npage_from = 'ui'\njourney = 'j.toml'\n"
        f"processes = [{{ name = 'ui', cwd = 'ui', start = 'sleep 4; {server}' }}]"
    )
    status, said = qa("loop")
    assert status == 0, said


def test_a_page_without_a_chat_is_named_and_not_judged(qa, serve, tmp_path):
    url = serve({"/": "<p>Only words."}).url
    status, said = qa("loop", url, "--out", "out", QA_LOOP_STEP_TIMEOUT="2")
    assert status == 3, said
    assert read_report(tmp_path / "out").results[0].summary == f"found no chat at {url}/"


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.long)]
)
def test_nothing_is_left_after_a_signal(number, tmp_path, tmp_path_factory):
    temp = tmp_path_factory.mktemp("a-temp-folder-too-long-for-a-socket-path")
    command = [*QA, "loop", "--journey", "explore", "--out", "out"]
    env = os.environ | {"TMPDIR": str(temp)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True) as process:
        wait_for_sync(lambda: next(tmp_path.glob("out/steps/*/*.jpg"), None), timeout=120)
        family = psutil.Process(process.pid).children(recursive=True)
        if number == signal.SIGINT:
            os.killpg(process.pid, number)
        else:
            process.kill()
        process.wait(60)

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for_sync(lambda: not any(map(alive, family)), label="the children to end", timeout=60)
    wait_for_sync(lambda: not list(temp.iterdir()), label=f"{temp} to be empty", timeout=30)
    if number == signal.SIGINT:
        assert process.returncode == 3
        assert "interrupted" in read_report(tmp_path / "out").run.error
        assert json.loads((tmp_path / "out" / "steps.json").read_text())["visits"][0]["steps"]


def test_the_fixture_blocks_and_raises_at_the_step(qa_visit, serve, chat_page):
    url = serve({"/": chat_page("if (turn > 2) console.error('lost'); add(reply())")}).url
    with qa_visit(url) as student:
        student.open()
        asked = student.repeat(
            lambda: student.ask("One more."), until=lambda: student.shows("number 2"), at_most=5
        )
        assert asked == 2
        with pytest.raises(StepFailed, match=r"console\.errors.*lost"):
            student.ask("And again.")


async def test_the_fixture_works_in_an_event_loop(qa_visit, serve, chat_page):
    async with qa_visit(serve({"/": chat_page()}).url) as student:
        await student.open()
        assert "number 1" in (await student.ask("Hello.")).text


def test_the_plugins_import_nothing_heavy():
    code = (
        "import sys, qarig.student_loop.pytest_plugin, qarig.student_loop.qa_plugin;"
        "sys.exit(bool({'playwright', 'pydantic', 'httpx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
