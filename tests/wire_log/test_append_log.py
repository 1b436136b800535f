import asyncio
import dataclasses
import datetime
import enum
import errno
import stat
import threading
import uuid

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qarig.core import as_pytest
from qarig.wire_log import (
    SUITE,
    AppendLog,
    AsyncAppendLog,
    FaultyStorage,
    LogClosedError,
    LogLockedError,
    LogNameError,
    MemoryStorage,
    RecordError,
    SimulatedCrash,
    StorageError,
)

test_contract = as_pytest(SUITE)


def numbers(storage):
    return [record["n"] for record in AppendLog(storage).read("s", "k")]


def save(log, *values):
    for n in values:
        log.append("s", "k", {"n": n})
    log.flush()


def test_the_file_holds_just_the_records_and_is_private(tmp_path):
    with AppendLog(tmp_path / "root") as log:
        log.append("a/b", "k", {"text": "é\n", "n": None})
    path = tmp_path / "root/a/b/k"
    assert path.read_bytes() == '{"text":"é\\n","n":null}\n'.encode()
    assert list(path.parent.iterdir()) == [path]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (float("nan"), "NaN"),
        (-float("nan"), "NaN"),
        (float("-inf"), "-Infinity"),
        (uuid.UUID(int=1), "UUID"),
        (datetime.date(2030, 1, 1), "date"),
        (enum.Enum("Colour", "RED").RED, "Colour"),
        (dataclasses.make_dataclass("Point", [])(), "Point"),
        (datetime.datetime(2030, 1, 1), "datetime"),
        (orjson.Fragment("1"), "Fragment"),
        (b"x", "bytes"),
        ({1: 2}, "key 1"),
        pytest.param(10**5000, "too long", id="long"),
        pytest.param(chr(0xD83D) + chr(0xDE00), "surrogates", id="pair"),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(value, named):
    with pytest.raises(RecordError, match=rf"record\.a\[0\].*{named}"):
        AppendLog(MemoryStorage()).append("s", "k", {"a": [value]})


def test_a_cycle_and_a_list_are_refused():
    cycle = {}
    cycle["self"] = cycle
    for record, reason in ((cycle, "holds itself"), ([1], "not list")):
        with pytest.raises(RecordError, match=reason):
            AppendLog(MemoryStorage()).append("s", "k", record)


LEAVES = st.none() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    LEAVES | st.text() | st.just("\udc00"), lambda v: st.lists(v) | st.dictionaries(st.text(), v)
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_json_data_comes_back_exactly(value):
    log = AppendLog(MemoryStorage())
    log.append("s", "k", {"value": value})
    assert repr(list(log.read("s", "k"))) == repr([{"value": value}])


@pytest.mark.parametrize("names", [("..", "k"), ("/s", "k"), ("s", "a/b"), ("s", ""), ("s", "\0")])
def test_bad_names_are_refused_at_once(names):
    with pytest.raises(LogNameError):
        AppendLog(MemoryStorage()).append(*names, {})


def test_a_link_cannot_lead_out_of_the_root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/s").symlink_to(tmp_path)
    with pytest.raises(LogNameError):
        save(AppendLog(tmp_path / "root"), 1)
    assert not (tmp_path / "k").exists()


def test_a_second_writer_is_refused_even_across_a_rewrite_and_can_retry(tmp_path):
    with AppendLog(tmp_path) as second, AppendLog(tmp_path) as first:
        first.rewrite("s", "k", [{"n": 1}])
        with pytest.raises(LogLockedError):
            save(second, 2)
    assert numbers(tmp_path) == [1, 2]
    with pytest.raises(LogClosedError):
        save(second, 3)


@pytest.mark.parametrize("step", ["open", "write", "sync", "sync_scope"])
def test_a_failed_step_surfaces_and_the_retry_stores_each_record_once(faulty_storage, step):
    faulty_storage.short_writes(most=3)
    faulty_storage.fail(step, after=2 if step == "write" else 0)
    log = AppendLog(faulty_storage)
    with pytest.raises(StorageError):
        save(log, 1, 2)
    assert b"".join(faulty_storage.read("s", "k")) == b""
    save(log, 3)
    assert numbers(faulty_storage.restart()) == [1, 2, 3]


def test_a_partial_line_that_could_not_be_cut_goes_at_the_retry(faulty_storage):
    log = AppendLog(faulty_storage)
    save(log, 0)
    faulty_storage.disk_full(after=12)
    faulty_storage.fail("truncate")
    with pytest.raises(StorageError) as failure:
        save(log, 1, 2)
    assert failure.value.errno == errno.ENOSPC
    assert [record["n"] for record in log.read("s", "k")] == [0, 1, 2]
    faulty_storage.heal()
    log.close()
    assert numbers(faulty_storage.restart()) == [0, 1, 2]


def test_a_full_disk_bounds_memory_and_keeps_what_was_accepted(faulty_storage):
    faulty_storage.disk_full()
    log = AppendLog(faulty_storage, max_pending=80)
    for _ in range(10):
        log.append("s", "k", {"n": 1})
    for attempt in (lambda: log.append("s", "k", {"n": 2}), log.close):
        with pytest.raises(StorageError, match="No space"):
            attempt()
    faulty_storage.heal()
    log.close()
    assert numbers(faulty_storage) == [1] * 10


@pytest.mark.parametrize("unsynced", [0, 0.6, 1])
def test_a_crash_at_any_step_leaves_the_old_state_or_the_new(unsynced):
    states = [[], [1], [7, 8], [7, 8, 9]]
    for steps in range(100):
        storage, done = FaultyStorage(), 0
        storage.short_writes(most=5)
        storage.crash(after=steps)
        log = AppendLog(storage)
        try:
            save(log, 1)
            done = 1
            log.rewrite("s", "k", [{"n": 7}, {"n": 8}])
            done = 2
            save(log, 9)
            done = 3
        except SimulatedCrash:
            pass
        left = storage.restart(unsynced=unsynced)
        found = numbers(left)
        assert found in states[done : done + 2]
        save(AppendLog(left), 99)
        assert numbers(left) == [*found, 99]
        if done == 3:
            break
    assert 10 < steps < 99


def test_a_log_can_be_rewritten_from_itself(wire_log):
    save(wire_log, 1, 2)
    wire_log.append("s", "k", {"n": 3})
    wire_log.rewrite("s", "k", (r for r in wire_log.read("s", "k") if r["n"] != 2))
    assert numbers(wire_log.storage) == [1, 3]


def test_more_logs_than_open_files(wire_log):
    for turn in (1, 2):
        for scope in range(140):
            wire_log.append(str(scope), "k", {"n": turn})
        wire_log.flush()
    assert list(wire_log.read("139", "k")) == [{"n": 1}, {"n": 2}]


async def test_appends_and_flushes_during_a_rewrite_follow_it(faulty_storage):
    go = threading.Event()

    def slow_records():
        assert go.wait(60)
        yield {"n": 2}

    async with AsyncAppendLog(faulty_storage) as log:
        log.append("s", "k", {"n": 1})
        rewriting = log.rewrite("s", "k", slow_records())
        log.append("s", "k", {"n": 3})
        flushing = asyncio.create_task(log.flush())
        go.set()
        await asyncio.gather(rewriting, flushing)
        assert numbers(faulty_storage.inner.after_crash()) == [2, 3]


async def test_flushes_share_one_fsync_and_survive_a_cancelled_caller(faulty_storage):
    log = AsyncAppendLog(faulty_storage)
    for n in range(64):
        log.append("s", "k", {"n": n})
    flushes = [asyncio.create_task(log.flush()) for _ in range(64)]
    await asyncio.sleep(0)
    flushes.pop(0).cancel()
    await asyncio.gather(*flushes)
    assert faulty_storage.steps.count("sync") == 1
    assert numbers(faulty_storage.restart()) == list(range(64))


def test_released_logs_leave_room_to_hold_new_ones(tmp_path):
    with AppendLog(tmp_path) as log, AppendLog(tmp_path) as other:
        for number in range(130):
            log.append("", str(number), {})
            log.release("", str(number))
        log.append("", "held", {})
        log.flush()
        with pytest.raises(LogLockedError):
            other.claim("", "held")
