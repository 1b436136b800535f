"""A real writer is killed at random moments, again and again, on one log."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

from qarig.wire_log import AppendLog


def record(number):
    return {"type": "entry", "n": number, "text": "x" * (number * 7919 % 40_000), "time": 1}


def write_until_killed(root, first, confirmations):
    with AppendLog(root) as log:
        for number in range(first, first + 100_000):
            log.append("s", "k", record(number))
            if number % 3 == 0:
                log.flush()
                os.write(confirmations, number.to_bytes(8))
            if number % 40 == 0:
                log.rewrite("s", "k", map(record, range(max(number - 20, 0), number + 1)))


def kill_repeatedly(root, kills):
    rng, last = random.Random(7), -1
    for _ in range(kills):
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                write_until_killed(root, last + 1, writing)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            # Most runs first get to confirm something, however slow the machine is.
            confirmed = pipe.read(8) if rng.random() < 0.8 else b""
            time.sleep(rng.random() * 0.01)
            os.kill(pid, signal.SIGKILL)
            assert os.WIFSIGNALED(os.waitpid(pid, 0)[1]), "the writer could not reopen the log"
            confirmed += pipe.readall()
        flushed = max(last, int.from_bytes(confirmed[-8:]) if confirmed else -1)
        found = list(AppendLog(root).read("s", "k", on_damage=lambda _: None))
        last = found[-1]["n"] if found else -1
        assert last >= flushed, "a flushed record is gone"
        assert len(found) >= min(last + 1, 21), "a rewrite lost records"
        assert found == list(map(record, range(last + 1 - len(found), last + 1)))
    assert last > kills / 2


@pytest.mark.parametrize("kills", [25, pytest.param(1000, marks=pytest.mark.long)])
def test_a_killed_writer_loses_no_flushed_record(tmp_path, kills):
    # In a process without threads, where each writer is a quick fork.
    subprocess.run([sys.executable, __file__, tmp_path, str(kills)], check=True, timeout=280)


if __name__ == "__main__":
    kill_repeatedly(sys.argv[1], int(sys.argv[2]))
