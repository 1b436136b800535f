"""An app with no server of its own: the page calls the model, and keeps all in its storage."""

import sys

import pytest

from qarig.core import RunOptions, run_suite
from qarig.student_loop import SUITE, LoopSettings
from qarig.student_loop.browser.proxy import BrowserProxy
from qarig.student_loop.browser.storage import for_started_app

SETTINGS = """<label>Base URL <input id=base></label><button id=keep>Keep</button><script>
const opened = indexedDB.open("app");
opened.onupgradeneeded = () => opened.result.createObjectStore("settings");
const store = () => opened.result.transaction("settings", "readwrite").objectStore("settings");
opened.onsuccess = () => { store().get("base").onsuccess = (e) => { self.url = e.target.result } };
keep.onclick = () => store().put(self.url = base.value, "base");
const messages = JSON.parse(localStorage.messages ?? "[]");
let saving;
onload = () => messages.forEach(({ content }) => add(content));
</script>"""
ANSWER = """messages.push({ role: "user", content: message });
const headers = { "content-type": "application/json", authorization: "Bearer none" };
const body = JSON.stringify({ model: "m", messages });
const answer = await fetch(`${self.url}/chat/completions`, { method: "POST", headers, body });
const { content } = (await answer.json()).choices[0].message;
messages.push({ role: "assistant", content });
add(content);
clearTimeout(saving);
saving = setTimeout(() => { localStorage.messages = JSON.stringify(messages) }, 1000);"""
SET_UP = """steps = [
  { fill = "Base URL", text = "{OPENAI_BASE_URL}" },
  { click = "Keep" },
  { ask = "Hello.", answer = "Hello there." },
  { save_state = "state.json" },
]"""


@pytest.fixture
def outcomes(tmp_path, chat_page):
    (tmp_path / "index.html").write_text(chat_page(ANSWER, SETTINGS))
    start = f"{sys.executable} -m http.server --bind 127.0.0.1 {{port}}"

    async def run(only, **settings):
        settings = LoopSettings(start=start, cwd=tmp_path, **settings)
        report = await run_suite(SUITE, settings, RunOptions(only=only), keep=False)
        return {result.id: result.outcome for result in report.results}

    return run


async def test_a_page_is_told_the_model_once_and_works_in_a_later_run(outcomes, tmp_path):
    (journey := tmp_path / "j.toml").write_text(SET_UP)
    only = ("journey.steps", "reply.whole", "http.blocked-requests")
    first = await outcomes(only, journey=str(journey), indexed_db=True)
    assert first == dict.fromkeys(only, "pass")
    # By now the app and the model have other ports. The page saves a second after each reply.
    later = await outcomes(("history.reload",), browser_state=tmp_path / "state.json")
    assert later == {"history.reload": "pass"}


def test_a_state_from_localhost_moves_and_one_from_elsewhere_stays(fake_model):
    state = {
        "cookies": [{"domain": "localhost"}, {"domain": "login.example.test"}],
        "origins": [{"origin": "http://localhost:3000"}, {"origin": "https://login.example.test"}],
    }
    moved = for_started_app(state, "http://127.0.0.1:9/chat", fake_model, BrowserProxy([]))
    domains = {cookie["domain"] for cookie in moved["cookies"]}
    assert domains == {"localhost", "127.0.0.1", "login.example.test"}
    origins = {each["origin"] for each in moved["origins"]}
    assert origins == {"http://localhost:9", "http://127.0.0.1:9", "https://login.example.test"}


def test_a_local_service_that_is_still_there_keeps_its_storage(fake_model):
    state = {"origins": [{"origin": "http://localhost:8080"}]}
    proxy = BrowserProxy(["http://localhost:8080"])
    assert for_started_app(state, "http://127.0.0.1:9", fake_model, proxy) == state
