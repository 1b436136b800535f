import pytest

from qarig.kernel_testing.harness.invariants import Message
from qarig.kernel_testing.harness.prompts import history_problems, keys_in
from qarig.model_fake import Block, Request, datamodel

TURNS = [Message(number) for number in (1, 2, 3)]


def prompt(layout):
    """`q1` is a question, `a1` an answer, `s1` a summary; `!` puts it in the system text."""

    def message(word):
        turn = TURNS[int(word[1]) - 1]
        text = {"q": turn.text, "a": turn.answer, "s": turn.summary}[word[0]]
        role = "system" if "!" in word else "assistant" if word[0] == "a" else "user"
        return datamodel.Message(role, [Block("text", text)])

    return Request("chat", "m", [message(word) for word in layout.split()])


@pytest.mark.parametrize(
    ("layout", "problem"),
    [
        ("q1 a1 q2 a2 q3", None),
        ("a1 q2 a2 q3", None),
        ("s2! q3", None),
        ("q1! q1 a1 q2 a2 q3", None),
        ("q1! a1! q2! a2! q3", None),
        ("q3", "lacks an earlier answer"),
        ("q2 a2 q3", "lacks an earlier answer"),
        ("q1 a1 a2 q3", "lacks an earlier question"),
        ("q1 a1 q1 a1 q2 a2 q3", "repeats an earlier answer"),
        ("q1 a1 q2 a2 q3 q3", "repeats the new question"),
        ("q2 a2 q1 a1 q3", "out of order"),
        ("q1 q2 a1 a2 q3", "out of order"),
        ("q3 q1 a1 q2 a2", "out of order"),
    ],
)
def test_each_earlier_turn_is_there_once_and_in_order(layout, problem):
    found = list(history_problems(prompt(layout), TURNS[:2], TURNS[2]))
    assert problem in found[0] if problem else found == []


def test_an_answer_or_a_summary_alone_shows_whose_words_a_prompt_holds():
    assert keys_in(prompt("a1 s2!")) == {TURNS[0].key, TURNS[1].key}
