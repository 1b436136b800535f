import random
from dataclasses import replace

import pytest

from qarig.kernel_testing import Item
from qarig.kernel_testing.harness.chaos_plan import plan
from qarig.kernel_testing.harness.invariants import Message, problems, with_end


def healthy(chance, *, run_ids):
    """Messages of every fate, and a history that is right for them."""
    messages, items = [], []
    for number in range(chance.randint(3, 8)):
        posted = chance.choice(["accepted", "failed", "busy"]) if number else "accepted"
        messages.append(message := Message(number, posted=posted))
        if posted == "busy" or (posted == "failed" and chance.random() < 0.5):
            continue
        run = f"run{number}" if run_ids else None
        state = chance.choice(["finished", "failed", "aborted"]) if number else "finished"
        items.append(Item("user", f"Please answer {message.marker}", run=run))
        if chance.random() < 0.3:
            items.append(Item("assistant", " ".join(message.words[:2]), run=run))
        if state == "finished":
            items.append(Item("assistant", message.answer, run=run))
        items.append(Item("terminal", run=run, state=state))
    return messages, items


def numbered(items):
    return [replace(item, seq=seq) for seq, item in enumerate(items, 1)]


def first(items, kind):
    return next(i for i in items if i.kind == kind and (kind != "assistant" or len(i.text) > 30))


def without(items, item):
    return [other for other in items if other is not item]


HARMS = {
    "lost": lambda items: numbered(items[1:]),
    "doubled": lambda items: numbered([items[0], *items]),
    "unended": lambda items: numbered(items[:-1]),
    "terminal": lambda items: numbered([*items, first(items, "terminal")]),
    "reply": lambda items: numbered(without(items, first(items, "assistant"))),
    "order": lambda items: [*numbered(items), Item("other", seq=len(items) + 2)],
}


@pytest.mark.parametrize("run_ids", [True, False])
def test_a_right_history_passes_and_each_harm_is_named(run_ids):
    for seed in range(200):
        messages, items = healthy(random.Random(seed), run_ids=run_ids)
        once = {message.note: [1] for message in messages if message.copies(items)}
        assert problems(messages, numbered(items), once, gapless=True) == []
        for kind, harm in HARMS.items():
            assert kind in {p.kind for p in problems(messages, harm(items), once, gapless=True)}
        twice = {messages[0].note: [1, 2]}
        assert [p.kind for p in problems(messages, items, twice, gapless=True)] == ["effect"]


def test_a_refused_message_must_leave_no_trace():
    message = Message(1, posted="busy")
    assert [p.kind for p in problems([message], [], {message.note: [1]}, gapless=False)] == [
        "doubled"
    ]


def test_a_run_that_waits_for_a_person_is_not_stuck():
    message = Message(1, posted="accepted")
    items = [Item("user", message.marker, run="r"), Item("waiting", run="r")]
    assert problems([message], items, {}, gapless=False) == []


@pytest.mark.parametrize("runs", [(None, None), ("a", "b")])
def test_a_broken_request_ends_its_own_run_and_no_other(runs):
    broken, whole = Message(1, posted="failed"), Message(2, posted="accepted")
    items = [
        Item("user", broken.text, run=runs[0]),
        Item("user", whole.text, run=runs[1]),
        Item("assistant", whole.answer, run=runs[1]),
        Item("terminal", run=runs[1], state="finished"),
    ]
    assert [p.kind for p in problems([broken, whole], items, {}, gapless=False)] == ["unended"]
    assert problems([broken, whole], with_end(broken, items), {}, gapless=False) == []
    assert with_end(whole, items) == items


def test_the_seed_fixes_the_plan():
    kinds = ["kill", "pause", "cut"]
    rounds = plan(5, 101, 7, 2, kinds)
    assert rounds == plan(5, 101, 7, 2, kinds) != plan(6, 101, 7, 2, kinds)
    assert (len(rounds), sum(len(round.posts) for round in rounds)) == (7, 101)
    assert rounds[0].fault == "kill"
    assert {round.fault for round in rounds[:3]} == set(kinds)
