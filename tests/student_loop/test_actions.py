"""The checks that use the chat themselves, their oracle, and the monkey."""

import random
import sys
import tomllib

import pytest

from qarig.core import AppSettings, RunOptions, run_selftest_case, run_suite, start_app
from qarig.core.running.selftest import cases_of
from qarig.model_fake import Request
from qarig.model_fake.datamodel import Block, Message
from qarig.student_loop import SUITE, LoopSettings
from qarig.student_loop.actions.oracle import History, are_interleaved
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.chat.scripting import asks_for_a_title
from qarig.student_loop.harness.monkey import journey_file, sequence, shrink
from qarig.student_loop.journeys.file import JourneyFile
from qarig.student_loop.settings import ChatSettings

CASE = {case.name: case for case in cases_of(SUITE)}
TURNS = [Turn(f"abc{number}", whole=True) for number in range(5)]
NEW, OTHER = Turn("new"), Turn("other")
PAST = [m for t in TURNS for m in (("user", t.question), ("assistant", t.answer))]
ASKED = [("user", NEW.question)]


def request(messages):
    return Request("chat", "m", [Message(role, [Block("text", text)]) for role, text in messages])


@pytest.mark.parametrize(
    ("messages", "fault"),
    [
        (PAST + ASKED, None),
        ([("system", "Earlier: lists."), *PAST[-4:], *ASKED], None),
        (PAST[:2] + PAST[-4:] + ASKED, None),
        ([("user", NEW.question + "".join(text for _, text in PAST))], None),
        (ASKED, "lacks an earlier turn"),
        (PAST[::2] + ASKED, "lacks an earlier reply"),
        (PAST[:-2] + ASKED, "lacks an earlier turn"),
        (PAST + ASKED * 2, "the new question twice"),
        (PAST + PAST[-1:] + ASKED, "an earlier turn twice"),
        (PAST[::-1] + ASKED, "out of order"),
        ([("user", text) for _, text in PAST] + ASKED, "the wrong speaker"),
        ([("user", OTHER.question), *PAST, *ASKED], "another conversation"),
    ],
)
def test_a_prompt_may_be_trimmed_but_not_untrue(messages, fault):
    shown = [marker for turn in TURNS for marker in turn.markers]
    found = list(History([*TURNS, NEW], [[OTHER]]).prompt_faults(request(messages), NEW, shown))
    assert [fault in each for each in found] == [True] * bool(fault)


def test_replies_are_mixed_only_if_one_stands_inside_the_other():
    assert not are_interleaved(f"{NEW.answer} {OTHER.question} {OTHER.answer}", NEW, OTHER)
    assert are_interleaved(f"{NEW.opening} {OTHER.answer} {NEW.closing}", NEW, OTHER)


def test_a_request_for_a_title_is_no_turn():
    assert asks_for_a_title(request([("system", "Generate a short title for this."), *ASKED]))
    assert asks_for_a_title(request([*PAST, ("user", "Please generate a four word title.")]))
    assert not asks_for_a_title(request([("system", "Cite each book by its title."), *ASKED]))


@pytest.mark.parametrize("seed", range(20))
async def test_shrinking_leaves_only_what_the_failure_needs(seed):
    actions = [
        *sequence(random.Random(seed), 6),
        "edit",
        *sequence(random.Random(-seed), 5),
        "stop",
    ]

    async def fails(fewer):
        return "edit" in fewer and "stop" in fewer[fewer.index("edit") :]

    smallest = await shrink(actions, fails)
    assert smallest == ["edit", "stop"]
    steps = JourneyFile.model_validate(tomllib.loads(journey_file(smallest))).steps
    assert [step.act for step in steps] == smallest


async def test_checks_side_by_side_find_one_defect_and_nothing_else():
    only = ("midway.switch-chat", "input.regenerate", "stop.hangs-up", "history.reload")
    settings = CASE["reply-follows-the-user"].settings
    report = await run_suite(SUITE, settings, RunOptions(only=only), keep=False)
    outcomes = {result.id: result.outcome for result in report.results}
    assert outcomes == dict.fromkeys(only, "pass") | {"midway.switch-chat": "fail"}


async def test_a_button_that_never_starts_a_chat_earns_no_pass():
    settings = CASE["reply-follows-the-user"].settings
    settings = settings.model_copy(update={"chat": ChatSettings(new_chat="#box")})
    report = await run_suite(SUITE, settings, RunOptions(only=("midway.switch-chat",)), keep=False)
    assert [result.outcome for result in report.results] == ["skip"]


@pytest.mark.parametrize(
    "name",
    [
        "new-chat-in-a-menu",
        "edit-in-a-menu-and-confirmed",
        "splash-over-the-chat",
        "start-page-with-a-preview",
        "reply-in-pieces",
        "virtual-list",
        "encoded-request",
        "unsent-and-locked-until-retry",
    ],
)
async def test_an_unusual_page_is_judged_and_not_skipped(name):
    case = CASE[name]
    report = await run_suite(SUITE, case.settings, RunOptions(only=case.only), keep=False)
    assert {(result.outcome, result.summary) for result in report.results} == {("pass", "")}


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("chat", "the page tells the user [untrusted: The model did not finish its reply.]"),
        ("asks-for-the-rest", "the app gets the whole reply after all"),
    ],
)
async def test_a_pass_after_a_fault_says_what_earned_it(name, summary):
    options = RunOptions(only=("fault.drop",))
    (result,) = (await run_suite(SUITE, CASE[name].settings, options, keep=False)).results
    assert (result.outcome, result.summary) == ("pass", summary)


async def test_a_notice_counts_though_an_earlier_check_has_left_the_same_on_the_page():
    options = RunOptions(only=("fault.error", "fault.drop"))
    report = await run_suite(SUITE, CASE["tutor-without-config"].settings, options, keep=False)
    assert report.counts == {"pass": 2}


async def test_a_failure_of_the_long_message_alone_keeps_no_other_check_from_judging():
    settings = CASE["long-message-refused-without-a-reason"].settings
    options = RunOptions(only=("reply.arrives", "input.ime"))
    reply, other = (await run_suite(SUITE, settings, options, keep=False)).results
    assert "an error came instead of a reply [untrusted: That couldn't" in reply.summary
    assert other.outcome == "pass"


BREAKS_FOR_GOOD = """import http.server, itertools, os
class Pages(http.server.SimpleHTTPRequestHandler):
    visits = itertools.count(1)
    def translate_path(self, path):
        is_visit = self.headers["Sec-Fetch-Dest"] == "document"
        return "broken.html" if is_visit and next(self.visits) > 2 else "chat.html"
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Pages).serve_forever()
"""


async def test_an_app_that_no_longer_shows_its_chat_is_started_again(tmp_path, chat_page):
    files = {"app.py": BREAKS_FOR_GOOD, "chat.html": chat_page(), "broken.html": "<p>Sorry</p>"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    start = f"{sys.executable} app.py"
    settings = LoopSettings(start=start, cwd=tmp_path, uses_model=False, step_timeout=3)
    options = RunOptions(only=("input.ime", "render.whitespace", "history.reload"))
    report = await run_suite(SUITE, settings, options, keep=False)
    assert [result.outcome for result in report.results] == ["pass", "fail", "skip"]


async def outcomes_at_a_url(model, *only):
    async with start_app(AppSettings(start=CASE["chat"].settings.start), model.env()) as app:
        report = await run_suite(
            SUITE, LoopSettings(url=app.url), RunOptions(only=only), keep=False
        )
    return {result.outcome for result in report.results}


async def test_an_app_at_a_url_finds_a_chat_of_one_turn_again(fake_model):
    assert await outcomes_at_a_url(fake_model, "history.reload") == {"pass"}


async def test_a_check_that_is_skipped_at_a_url_asks_the_users_model_nothing(fake_model):
    assert await outcomes_at_a_url(fake_model, "fault.*", "stop.*", "input.edit") == {"skip"}
    assert len(fake_model.journal) == 1  # to see that the app answers at all


@pytest.mark.long
async def test_the_monkey_saves_a_shrunk_journey_that_fails_again(tmp_path):
    settings = CASE["monkey-meets-a-kept-turn"].settings
    report = await run_suite(SUITE, settings, RunOptions(seed=7, out=tmp_path / "out"))
    saved = tmp_path / "out" / "monkey.toml"
    assert (report.exit_status, len(tomllib.loads(saved.read_text())["steps"])) == (1, 2)
    again = await run_suite(SUITE, settings.model_copy(update={"journey": str(saved)}), keep=False)
    assert [result.id for result in again.failures] == ["journey.actions"]


@pytest.mark.long
@pytest.mark.parametrize("name", ["chat", "tutor-structured", "stream-races-the-snapshot"])
async def test_a_whole_run_ends_as_declared(name):
    assert (await run_selftest_case(SUITE, CASE[name])).problem is None
