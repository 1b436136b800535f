# /// script
# dependencies = ["jsonlines>=4"]
# ///
"""The append log against the usual ways to keep JSON Lines. Every writer ends with an fsync."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonlines
from scoreboard import alternating, finish, score, seconds

from qarig.core import temp_folder
from qarig.wire_log import AppendLog, AsyncAppendLog

COUNT, WRITERS, EACH = 200_000, 64, 50

# In a child of its own, since a process inherits its parent's peak memory.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), usage.ru_utime + usage.ru_stime)
"""


def record(number: int) -> dict[str, object]:
    """300 bytes as a line."""
    text = f"{number:06} " + ("The quick brown fox jumps over the lazy dog. " * 4)[:139]
    message = {"role": "user", "content": [{"type": "text", "text": text}], "toolCalls": []}
    stamp = {"agentId": "main", "time": 1_800_000_000_000 + number}
    return {"type": "context.append_message", "message": message, **stamp}


def afresh(path: Path, work: Callable[[], object]) -> Callable[[], float]:
    def measure() -> float:
        path.unlink(missing_ok=True)
        return seconds(work)

    return measure


def compare(name: str, ours: float, theirs: float, at_least: float) -> None:
    score(name, theirs / ours, f"{ours:.2f} s against {theirs:.2f} s", at_least=at_least)


def writing(path: Path) -> None:
    records = [record(number) for number in range(COUNT)]

    def ours() -> None:
        with AppendLog(path.parent) as log:
            key = path.name
            for each in records:
                log.append("", key, each)

    def json_loop() -> None:
        with path.open("a", encoding="utf-8") as file:
            for each in records:
                file.write(json.dumps(each) + "\n")
            file.flush()
            os.fsync(file)

    def with_jsonlines() -> None:
        with path.open("a", encoding="utf-8") as file:
            writer = jsonlines.Writer(file, compact=True)
            for each in records:
                writer.write(each)
            file.flush()
            os.fsync(file)

    loop, lines, own = alternating(*(afresh(path, w) for w in (json_loop, with_jsonlines, ours)))
    compare("writing, against the json loop", own, loop, 2)
    compare("writing, against jsonlines", own, lines, 2)


def reading(path: Path) -> None:
    def ours() -> None:
        deque(AppendLog(path.parent).read("", path.name), maxlen=0)

    def json_loop() -> None:
        with path.open(encoding="utf-8") as file:
            deque(map(json.loads, file), maxlen=0)

    def with_jsonlines() -> None:
        with jsonlines.open(path) as reader:
            deque(reader, maxlen=0)

    own, loop, lines = alternating(
        *(lambda w=w: seconds(w) for w in (ours, json_loop, with_jsonlines))
    )
    compare("reading, against the json loop", own, loop, 2)
    compare("reading, against jsonlines", own, lines, 1)


def durable_writers(path: Path) -> None:
    records = [record(number) for number in range(EACH)]

    def in_threads(save: Callable[[dict[str, object]], None]) -> None:
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(lambda _: [save(each) for each in records], range(WRITERS)))

    def with_lock() -> None:
        lock = threading.Lock()
        with path.open("ab", buffering=0) as file:

            def save(each: dict[str, object]) -> None:
                line = json.dumps(each).encode() + b"\n"
                with lock:
                    file.write(line)
                    os.fsync(file)

            in_threads(save)

    def threads() -> None:
        with AppendLog(path.parent) as log:

            def save(each: dict[str, object]) -> None:
                log.append("", path.name, each)
                log.flush()

            in_threads(save)

    async def tasks() -> None:
        async with AsyncAppendLog(path.parent) as log:

            async def writer() -> None:
                for each in records:
                    log.append("", path.name, each)
                    await log.flush()

            await asyncio.gather(*(writer() for _ in range(WRITERS)))

    works = (with_lock, threads, lambda: asyncio.run(tasks()))
    locked, threaded, awaited = alternating(*(afresh(path, work) for work in works))
    compare("64 durable threads, against a lock and an fsync each", threaded, locked, 5)
    compare("64 durable tasks, against a lock and an fsync each", awaited, locked, 5)


def checking(sample: Path, path: Path) -> None:
    def check(size: int) -> tuple[float, float]:
        with path.open("ab") as file:
            while file.tell() < size:
                file.write(sample.read_bytes())
        command = [sys.executable, "-m", "qarig.cli", "wire", "check", path]
        peak, cpu = subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()
        return int(peak) / 1e6, float(cpu) / path.stat().st_size * 1e9

    (_, small), (peak, large) = check(10**9 // 4), check(10**9)
    score("check on 1 GB, peak memory over 100 MB", peak / 100, f"{peak:.0f} MB", at_most=1)
    detail = f"{large:.1f} against {small:.1f} CPU seconds per GB"
    score(
        "check, time per byte at 1 GB over that at a quarter", large / small, detail, at_most=1.25
    )


if __name__ == "__main__":
    with temp_folder("bench") as folder:
        writing(folder / "wire.jsonl")
        reading(folder / "wire.jsonl")
        durable_writers(folder / "durable.jsonl")
        checking(folder / "wire.jsonl", folder / "large.jsonl")
    finish()
