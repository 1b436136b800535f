import json
import stat

import pytest

from qarig.core import UsageError
from qarig.student_loop.journeys.api_response import ApiAnswer, holds
from qarig.student_loop.journeys.playing import load_journey

BAD = {
    "[[steps]]\nopen = '/'\n\n[[steps]]\nclik = 'Go'": (5, "did you mean 'click'"),
    "[[steps]]\nopen = '/'\n[[steps]]\nclick = 'a'\nask = 'b'": (3, "has click and ask"),
    "[[steps]]\nfill = 'Name'": (1, "fill needs text"),
    "[[steps]]\nclick = 'a'\noption = 1": (1, "option does not go with click"),
    "[[steps]]\nrepeat = [{click = 'a'}]\nuntil = {text = 'b'}": (1, "repeat needs at_most"),
    "[[steps]]\nfill = 'a'\nenv = 'QA_TEST_UNSET'": (3, "QA_TEST_UNSET is not set"),
    "[[steps]]\n\napi = '/s/${id}'": (3, "no earlier step has save_as = 'id'"),
    "[[steps]]\napi = 'FETCH it'": (1, "is not a call"),
    "steps = [\n {click = 'a'},\n {click = 'b'},\n {fill = 'c'},\n]": (4, "fill needs text"),
    "[[steps]]\ncompare = 'a'\nwith_api = 'POST /a'\nfield = 'a'": (1, "must be a GET"),
    "version = 3\nsteps = [{open = '/'}]": (1, "version"),
    "[[steps]]\nask = 'open": (None, "not valid TOML"),
    "": (1, "steps"),
}


@pytest.mark.parametrize("text", BAD)
def test_a_bad_file_names_its_line_and_cause(text, tmp_path):
    line, cause = BAD[text]
    (path := tmp_path / "j.toml").write_text(text)
    with pytest.raises(UsageError) as error:
        load_journey(str(path))
    assert cause in str(error.value)
    assert f"j.toml:{line or ''}" in str(error.value)


def test_a_file_reads_as_people_save_it(tmp_path):
    (tmp_path / "a.toml").write_text("[[steps]]\ndo = 'reload'")
    (tmp_path / "b.TOML").write_bytes(b"\xef\xbb\xbf\r\n[[Steps]]\r\nDo = 'Reload'\r\n")
    assert load_journey(str(tmp_path / "b.TOML")) == load_journey(str(tmp_path / "a.toml"))


LOGIN = """<form method=post action=/login><label>Password <input type=password name=p></label>
<label>Course <select name=c><option>Go<option>Python</select></label>
<button>Log in</button></form>"""
COUNTER = """<p id=n>Count: 0</p>
<button onclick="fetch('/add', {method: 'POST'}).then((x) => x.json()).then((x) => {
  n.textContent = 'Count: ' + x.n })">More</button>"""
JOURNEY = """steps = [
  { fill = "Password", env = "QA_TEST_WORD" },
  { choose = "Course", option = "Python" },
  { click = "Log in" },
  { repeat = [{ click = "More" }], until = { api = "/n", field = "n", equals = 3 }, at_most = 5 },
  { compare = "#n", with_api = "/n", field = "n" },
  { api = "/n", field = "n", save_as = "n" },
  { api = "POST /item/${n}", body = { a = 1 }, status = 409 },
  { ask = "What is a list?", expect_reply = "number 1" },
  { expect = "Log in", absent = true },
  { save_state = "state.json" },
]"""


@pytest.fixture
def members_area(serve, chat_page):
    state = {"n": 0}

    def add(_):
        state["n"] += 1
        return state

    def login(request):
        right = request.body == b"p=open-sesame-1&c=Python"
        return 303, {"location": "/", "set-cookie": f"in={right}"}, ""

    def home(request):
        return chat_page(before=COUNTER) if request.headers["cookie"] == "in=True" else LOGIN

    routes = {"/": home, "/login": login, "/add": add, "/n": state, "/item/3": (409, {}, {})}
    return serve(routes).url


def test_a_file_logs_in_and_its_state_lets_the_next_in(members_area, play, tmp_path, monkeypatch):
    monkeypatch.setenv("QA_TEST_WORD", "open-sesame-1")
    (path := tmp_path / "j.toml").write_text(JOURNEY)
    (state := tmp_path / "state.json").touch(0o644)
    record = play(members_area, load_journey(str(path)))
    assert record.problems == []
    assert len(record.steps) == 11
    assert stat.S_IMODE(state.stat().st_mode) == 0o600

    path.write_text(
        "steps = [{expect = 'Count: 0'}, {compare = '#n', with_api = '/n', field = 'n'}]"
    )
    record = play(members_area, load_journey(str(path)), browser_state=state, step_timeout=2)
    assert record.reported == {"page.agrees-with-api"}
    assert record.steps[-1].state["last_api_answers"][-1]["body"] == '{"n": 3}'


def test_a_repeat_ends_at_its_bound(serve, play, tmp_path):
    (path := tmp_path / "j.toml").write_text(
        "steps = [{repeat = [{api = '/n'}], until = {text = 'never'}, at_most = 3}]"
    )
    app = serve({"/": "<p>hello", "/n": {}})
    record = play(app.url, load_journey(str(path)), step_timeout=1)
    assert "not reached in 3 rounds" in record.problems[0].what
    assert app.hits.count("/n") == 3


def test_fields_and_shown_values():
    answer = ApiAnswer(200, json.dumps({"a": [{"b": 1}, {"b": 2}]}))
    assert [answer.get(f) for f in ("a.-1.b", "a.*.b", "a.5.b", "x.y")] == [2, [1, 2], None, None]
    assert holds("1,200 points", 1200.0)
    assert not holds("40%", 4)
