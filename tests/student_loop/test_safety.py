"""What the browser may reach, and what may be written down."""

import pytest

from qarig.core import GuardError, Policy

WAYS_OUT = {
    "fetch": "fetch('OUT/x').catch(() => {})",
    "redirect": "fetch('/away').catch(() => {})",
    "socket": "new WebSocket('OUT'.replace('http', 'ws'))",
    "socket in a worker": "new Worker('/worker.js')",
    "popup": "window.open('OUT/x')",
    "stylesheet": "document.body.insertAdjacentHTML("
    "'beforeend', '<link rel=stylesheet href=OUT/x>')",
}


async def one_turn(student):
    await student.open()
    await student.ask("[q100001] Hello there.")


def leaky_app(serve, chat_page, code, outside):
    worker = f"new WebSocket('{outside.url}'.replace('http', 'ws'))"
    return serve(
        {
            "/": chat_page(code.replace("OUT", outside.url) + "; await sleep(300); add(reply())"),
            "/away": (302, {"location": f"{outside.url}/x"}, ""),
            "/worker.js": (200, {"content-type": "text/javascript"}, worker),
        }
    )


@pytest.mark.parametrize("way", WAYS_OUT)
def test_no_way_leads_out_of_the_app(way, serve, chat_page, play):
    outside = serve({})
    record = play(leaky_app(serve, chat_page, WAYS_OUT[way], outside).url, one_turn)
    assert outside.hits == []
    assert record.reported == {"http.blocked-requests"}


def test_the_policy_can_add_an_origin(serve, chat_page, play):
    outside = serve({"/x": (200, {"access-control-allow-origin": "*"}, "")})
    policy = Policy(loop={"allowedOrigins": [outside.url]})
    record = play(leaky_app(serve, chat_page, WAYS_OUT["fetch"], outside).url, one_turn, policy)
    assert outside.hits == ["/x"]
    assert record.problems == []


def test_a_page_that_leaves_is_not_screenshoted(serve, play):
    outside = serve({"/": "<p>elsewhere"})
    record = play(serve({"/": (302, {"location": outside.url}, "")}).url, one_turn)
    assert outside.hits == []
    assert record.reported == {"http.blocked-requests"}
    assert record.steps[0].screenshot is None
    assert "outside the app" in record.steps[0].note


def test_a_step_cannot_name_another_origin(serve, play):
    outside = serve({})

    async def journey(student):
        await student.open()
        with pytest.raises(GuardError, match="outside the app"):
            await student.api("GET", outside.url)

    play(serve({"/": "<p>hello"}).url, journey)
    assert outside.hits == []


def test_a_forbidden_term_is_reported_and_replaces_the_screenshot(serve, chat_page, play, tmp_path):
    url = serve({"/": chat_page("add('See the Hidden Tests for more.')")}).url
    record = play(url, one_turn, Policy(forbidden_terms=("hidden tests",)))
    assert record.reported == {"page.no-leak"}
    assert [bool(step.screenshot) for step in record.steps] == [True, False]
    log = (tmp_path / "conversations" / "test" / "wire.jsonl").read_text()
    assert "See the [REDACTED] for more." in log


def test_a_term_that_the_student_typed_is_hidden_but_not_reported(serve, chat_page, play):
    record = play(serve({"/": chat_page()}).url, one_turn, Policy(forbidden_terms=("hello there",)))
    assert record.problems == []
    assert record.steps[-1].screenshot is None


@pytest.mark.parametrize(("code", "reported"), [("BUSY", set()), ("OTHER", {"http.client-errors"})])
def test_a_4xx_is_expected_by_its_code(code, reported, serve, chat_page, play):
    page = chat_page("await (await fetch('/api/s1/hint')).json(); add(reply())")
    url = serve({"/": page, "/api/s1/hint": (409, {}, {"code": code})}).url
    expected = {"method": "GET", "path": "/api/{id}/hint", "statuses": [409], "codes": ["BUSY"]}
    assert play(url, one_turn, Policy(expected_api_errors=[expected])).reported == reported


def test_what_no_user_would_notice_is_a_warning(serve, chat_page, play):
    probe = "if (!(await fetch('/tools')).ok) console.error('Failed to fetch tools'); add(reply())"
    page = chat_page(probe, "<link rel=stylesheet href=dark.css>")
    record = play(serve({"/": page}).url, one_turn)
    assert (record.reported, record.failures) == ({"http.unnoticed-errors"}, [])
    assert [step.status for step in record.steps] == ["warn", "warn"]


def test_a_flood_is_bounded_and_hides_no_error(serve, chat_page, play):
    flood = """for (let i = 0; i < 1e5; i++) console.log(i);
    setInterval(() => { for (let i = 0; i < 1e3; i++) console.error('again', Math.random()) });
    add(reply())"""
    record = play(serve({"/": chat_page(flood)}).url, one_turn)
    assert record.reported == {"console.errors"}
    assert len(record.problems) <= 25
    assert len(record.replies) == 1


@pytest.mark.long
def test_a_flood_from_a_worker_ends_the_page(serve, chat_page, play):
    worker = "setInterval(() => { for (let i = 0; i < 50; i++) console.log(i) }, 5)"
    routes = {
        "/": chat_page("new Worker('/w.js')"),
        "/w.js": (200, {"content-type": "text/javascript"}, worker),
    }
    record = play(serve(routes).url, one_turn, reply_timeout=120)
    assert "console messages" in record.problems[0].what


def test_an_app_may_redirect_to_its_own_port_of_localhost(serve, chat_page, play):
    def by_name(request):
        host = request.headers["host"].replace("127.0.0.1", "localhost")
        return 307, {"location": f"http://{host}/chat"}, ""

    async def journey(student):
        await student.ask("Hello.")
        await student.api("GET", "/me", status=200)

    record = play(serve({"/": by_name, "/chat": chat_page(), "/me": {}}).url, journey)
    assert (record.problems, record.answered) == ([], True)


def test_a_logged_abort_is_only_a_warning(serve, chat_page, play):
    script = "<script>console.error(AbortSignal.abort().reason)</script>"
    record = play(serve({"/": chat_page(before=script)}).url, lambda student: student.open())
    assert (record.reported, record.failures) == ({"http.unnoticed-errors"}, [])
