"""Chats that no preset knows, with no fake model to say what the reply should be."""

import threading

import pytest

from qarig.student_loop import explore


async def two_turns(student):
    await student.open()
    await student.ask("[q100001] What is a list?")
    await student.ask("[q100002] My loop fails:\n\nSyntaxError: expected ':'\n\n为什么？")


TICKER = """<p id=tip>Tip of the day</p><script>
const noise = () => Math.random().toString(36);
setInterval(() => { tip.textContent = `Did you know that ${noise()} is fun` }, 200)
</script>"""
HEALTHY = {
    "echo": ("await sleep(100); add('You said: ' + message + '.')", ""),
    "one word": ("add('OK.')", ""),
    "typing notice": (
        "const x = add('Bot is typing…'); await sleep(1200); x.textContent = reply()",
        "",
    ),
    "only the last turn": ("log.replaceChildren(); add('Always the same words.')", ""),
    "announced as alerts": ("add(reply(), 'bot').role = 'alert'", ""),
    "slow beside a ticker": ("await sleep(1200); add(reply())", TICKER),
}
BROKEN = {
    "nothing but a receipt": (
        "add('10:32'); add('Sent')",
        "",
        {"reply.arrives", "reply.not-empty"},
    ),
    "nothing beside a ticker": ("", TICKER, {"reply.arrives"}),
    "a name alone": ("add('Robo: ')", "", {"reply.not-empty"}),
    "undefined": ("add(String({}.reply), 'bot')", "", {"reply.not-empty"}),
    "an error": ("add('Sorry, something went wrong.')", "", {"reply.arrives"}),
    "only the first time": ("if (turn === 1) add(reply())", "", {"reply.arrives"}),
    "two bubbles": ("add('Fine.'); add('Fine.')", "", {"reply.once"}),
    "twice in one bubble": ("add(reply() + reply())", "", {"reply.once"}),
    "a copy on the next turn": (
        "if (turn === 2) log.prepend(log.children[1].cloneNode(true)); add(reply())",
        "",
        {"reply.once"},
    ),
    "never ends": (
        "const x = add(''); setInterval(() => x.append('more '), 50)",
        "",
        {"page.not-stuck"},
    ),
    "stays locked": ("box.disabled = true; add(reply())", "", {"page.not-stuck"}),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_chat_has_no_finding(name, serve, chat_page, play):
    record = play(serve({"/": chat_page(*HEALTHY[name])}).url, two_turns)
    assert record.problems == []
    assert len(record.replies) == 2
    assert all(reply.text and "Did you" not in reply.text for reply in record.replies)
    assert "typing" not in record.replies[0].text


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_chat_is_reported_for_its_fault(name, serve, chat_page, play):
    answer, before, expected = BROKEN[name]
    url = serve({"/": chat_page(answer, before)}).url
    record = play(url, two_turns, reply_timeout=4 if "reply.once" in expected else 2)
    assert record.reported
    assert record.reported <= expected


def test_a_reply_is_not_over_while_its_request_is_open(serve, chat_page, play):
    def slow(_):
        threading.Event().wait(1.5)
        return "done"

    answer = "const x = add('First half.'); await fetch('/slow'); x.append(' Second half.')"

    async def journey(student):
        await student.open()
        await student.ask("[q100001] Go on.")

    (reply,) = play(serve({"/": chat_page(answer), "/slow": slow}).url, journey).replies
    assert reply.text == "First half. Second half."
    assert reply.first_text_ms <= reply.full_reply_ms


@pytest.mark.parametrize(("status", "quotes"), [(200, []), (409, ["POST /save TAKEN"])])
def test_an_answer_that_the_page_never_reads_ends_its_request(
    status, quotes, serve, chat_page, play
):
    page = chat_page("self.kept = await fetch('/save', { method: 'POST' }); add(reply())")
    app = serve({"/": page, "/save": (status, {"cache-control": "no-store"}, {"code": "TAKEN"})})
    assert [problem.quote for problem in play(app.url, two_turns).problems] == quotes


def test_a_fetch_that_fails_uncaught_is_still_an_exception(serve, chat_page, play):
    page = chat_page("fetch('/', { signal: AbortSignal.abort(new Error('x')) }); add(reply())")
    assert play(serve({"/": page}).url, two_turns).reported == {"console.exceptions"}


@pytest.mark.parametrize(("message", "reported"), [("qa-probe", set()), ("hi", {"console.errors"})])
def test_a_policy_that_stops_a_handler_is_a_finding_unless_our_markup_had_it(
    message, reported, serve, chat_page, play
):
    answer = """await fetch('/', { method: 'POST', body: message });
    add(reply()).setAttribute('onclick', 'self.ran = 1'); log.lastChild.click()"""
    headers = {"content-security-policy": "script-src-attr 'none'"}

    async def ask(student):
        await student.open()
        await student.ask(message)

    assert play(serve({"/": (200, headers, chat_page(answer))}).url, ask).reported == reported


def test_a_bad_turn_is_scrolled_into_its_screenshot(serve, chat_page, play):
    answer = "add('').style.height = '3000px'; add('Fine.'); add('Fine.')"
    scrolled = []

    async def journey(student):
        await student.ask("[q100001] Go on.")
        scrolled.append(await student.page.evaluate("scrollY"))

    # Left on, the browser would keep the box in view by itself.
    page = chat_page(answer, "<style>* { overflow-anchor: none }</style>")
    assert play(serve({"/": page}).url, journey).reported == {"reply.once"}
    assert scrolled[0] > 2000


def test_a_page_without_a_chat_says_what_it_saw_and_what_to_set(serve, play):
    page = "<title>Sign in</title><form><input placeholder=Login><input type=password></form>"
    record = play(serve({"/": page}).url, two_turns, step_timeout=1)
    assert record.problems == []
    assert "browser_state" in record.obstacle
    assert "'Sign in'" in record.obstacle
    assert 'text "Login"' in record.obstacle


def test_no_question_is_left_out_for_time(serve, chat_page, play):
    page = chat_page("add(reply())")
    record = play(serve({"/": page}).url, explore, question_budget=0.001, questions=["long"])
    assert len(record.replies) == 3
    assert record.steps[-1].name == "ask a long message"


@pytest.mark.parametrize(
    ("on_tap", "reported"), [("sheet.remove()", set()), ("", {"phone.input-in-reach"})]
)
def test_a_sheet_over_the_input_is_no_finding_if_a_tap_beside_it_closes_it(
    on_tap, reported, serve, chat_page, play
):
    sheet = f"""<style>@media (min-width: 500px) {{ #sheet {{ display: none }} }}</style>
    <div id=sheet><div style="position: fixed; inset: 0" onpointerdown="{on_tap}"></div>
    <div style="position: fixed; inset: 20px 0 0; background: white">Tools</div></div>"""

    async def on_the_phone(student):
        await two_turns(student)
        await student.phone()

    assert play(serve({"/": chat_page(before=sheet)}).url, on_the_phone).reported == reported


def test_the_button_sends_where_enter_only_breaks_the_line_on_a_phone(serve, chat_page, play):
    keys = """<script>onkeydown = (event) => {
      if (event.key === "Enter" && innerWidth > 600) form.onsubmit(event);
    }</script>"""

    async def journey(student):
        await student.ask("What is a list?")
        await student.phone()
        await student.ask("And a tuple?")

    record = play(serve({"/": chat_page(before=keys)}).url, journey)
    assert (record.problems, len(record.replies)) == ([], 2)
