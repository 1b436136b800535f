import textwrap

import pytest

from qarig.core import CannotRunError, UsageError
from qarig.student_loop.journeys.playing import load_journey
from qarig.student_loop.journeys.playing import play as play_journey


@pytest.fixture
def walk(serve, chat_page, play, tmp_path):
    """Plays a journey whose body starts on line 2 of its file."""

    def walk(body):
        path = tmp_path / f"walk_{tmp_path.name}.py"
        path.write_text("async def journey(student):\n" + textwrap.indent(body, "    "))
        journey = load_journey(str(path))
        url = serve({"/": chat_page(), "/me": {"level": {"name": "two"}}}).url
        return play(url, lambda student: play_journey(journey, student))

    return walk


def test_one_that_opens_nothing_starts_at_the_app(walk):
    record = walk("await student.ask('What is a set?')")
    assert record.problems == []
    assert [step.name for step in record.steps] == ["open", "ask 'What is a set?'"]


def test_a_failed_assertion_names_its_line(walk):
    record = walk("await student.open()\nassert await student.shows('Welcome')")
    (problem,) = record.problems
    assert problem.what.endswith(".py:3: `assert await student.shows('Welcome')` failed")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("await student.expect('Chat')", r"\.py:3: `await student.expect.*` raised AttributeError"),
        ("student.expect_text('Nowhere')", r"\.py:3: Student.expect_text did not run"),
        ("student.page.click('#nowhere')", r"\.py:3: Page.click did not run"),
    ],
)
def test_a_mistake_in_it_is_no_verdict(walk, line, message):
    with pytest.raises(CannotRunError, match=message):
        walk(f"await student.open()\n{line}")


def test_a_comparison_that_could_not_fail_is_refused(walk):
    with pytest.raises(UsageError, match="is an object"):
        walk("await student.compare('#nowhere', '/me', 'level')")


def test_one_that_is_not_python_names_its_line(tmp_path):
    (path := tmp_path / "walk.py").write_text("async def journey(student):\n    await (")
    with pytest.raises(UsageError, match=r"walk\.py:2"):
        load_journey(str(path))
