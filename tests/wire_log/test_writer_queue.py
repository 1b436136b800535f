from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from qarig.wire_log import AppendLog
from qarig.wire_log.store.writer_queue import WriterQueue


@pytest.mark.parametrize(("first", "second"), list(product([True, False], repeat=2)))
def test_two_are_woken_together_only_if_neither_has_work(first, second):
    queue = WriterQueue()
    writer = queue.join()
    waiting = [queue.join(lambda done=done: done) for done in (first, second, True)]
    queue.take(writer, lambda: None)
    assert [not place.asleep for place in waiting] == [True, first and second, False]


def test_a_pair_may_leave_in_either_order_and_the_next_writer_waits_for_both():
    queue, worked = WriterQueue(), []
    writer, one, other = queue.join(), queue.join(lambda: True), queue.join(lambda: True)
    last = queue.join()
    for place in (writer, other, one):
        assert last.asleep
        assert not place.asleep
        queue.take(place, lambda place=place: worked.append(place))
    assert not last.asleep
    assert worked == [writer]


def test_a_flush_returns_only_once_its_record_is_stored_among_many_threads(tmp_path):
    threads, each = 16, 25

    def write(thread):
        for number in range(each):
            log.append("s", "k", record := {"thread": thread, "n": number})
            log.flush()
            assert record in AppendLog(tmp_path).read("s", "k", on_damage=lambda _: None)

    with AppendLog(tmp_path) as log, ThreadPoolExecutor(threads) as pool:
        list(pool.map(write, range(threads), timeout=120))
    assert len(list(AppendLog(tmp_path).read("s", "k"))) == threads * each
