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
import orjson
from scoreboard import alternating, finish, score, seconds
from transcripts import FORMATS, write_transcript

from qarig.core import temp_folder
from qarig.wire_log import AppendLog, AsyncAppendLog

COUNT, WRITERS, EACH = 200_000, 64, 50

# In a child of its own, since a process inherits its parent's peak memory.
MEASURE = """
import resource, subprocess, sys
assert str(subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL).returncode) in sys.argv[1]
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


def beside_orjson(name: str, ours: float, bare: float) -> None:
    """No target: the bare loop changes NaN and huge integers, and stops at a torn line."""
    detail = f"{ours:.2f} s against {bare:.2f} s"
    print(f"{'':6}  {name}, against a bare orjson loop: {bare / ours:.2f} ({detail})", flush=True)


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

    def orjson_loop() -> None:
        with path.open("ab") as file:
            for each in records:
                file.write(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE))
            file.flush()
            os.fsync(file)

    works = (json_loop, with_jsonlines, orjson_loop, ours)
    loop, lines, bare, own = alternating(*(afresh(path, work) for work in works))
    compare("writing, against the json loop", own, loop, 2)
    compare("writing, against jsonlines", own, lines, 2)
    beside_orjson("writing", own, bare)


def reading(path: Path) -> None:
    def ours() -> None:
        deque(AppendLog(path.parent).read("", path.name), maxlen=0)

    def json_loop() -> None:
        with path.open(encoding="utf-8") as file:
            deque(map(json.loads, file), maxlen=0)

    def with_jsonlines() -> None:
        with jsonlines.open(path) as reader:
            deque(reader, maxlen=0)

    def orjson_loop() -> None:
        with path.open("rb") as file:
            deque(map(orjson.loads, file), maxlen=0)

    works = (ours, json_loop, with_jsonlines, orjson_loop)
    own, loop, lines, bare = alternating(*(lambda work=work: seconds(work) for work in works))
    beside_orjson("reading", own, bare)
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


def cost(*words: object, statuses: str = "0") -> tuple[float, float]:
    """The peak memory in MB, and the CPU seconds, of a `qa wire` command."""
    command = [sys.executable, "-m", "qarig.cli", "wire", *map(str, words)]
    peak, cpu = subprocess.check_output([sys.executable, "-c", MEASURE, statuses, *command]).split()
    return int(peak) / 1e6, float(cpu)


def checking(sample: Path, path: Path) -> None:
    def check(size: int) -> tuple[float, float]:
        with path.open("ab") as file:
            while file.tell() < size:
                file.write(sample.read_bytes())
        peak, cpu = cost("check", path)
        return peak, cpu / path.stat().st_size * 1e9

    (_, small), (peak, large) = check(10**9 // 4), check(10**9)
    score("check on 1 GB, peak memory over 100 MB", peak / 100, f"{peak:.0f} MB", at_most=1)
    detail = f"{large:.1f} against {small:.1f} CPU seconds per GB"
    score(
        "check, time per byte at 1 GB over that at a quarter", large / small, detail, at_most=1.25
    )
    score("check on 1 GB, CPU over the 28 s of 913c20b", large / 28, detail, at_most=1 / 3)


def scaling(folder: Path, small: int) -> None:
    """Each command on each format at two sizes, without the time that starting takes."""
    old, new, out = (folder / name for name in ("old.jsonl", "new.jsonl", "out"))
    commands = {
        "check": ("check", old),
        "context": ("context", old),
        "show": ("show", old),
        "show --html": ("show", old, "--html", out),
        "script": ("script", old),
        "diff": ("diff", old, new),
        "diff --records": ("diff", "--records", old, new),
        "repair": ("repair", old, "--out", out),
        "redact": ("redact", old, "--out", out),
    }

    def costs(format: str, size: int) -> dict[str, float]:
        write_transcript(old, format, size, changed=False)
        write_transcript(new, format, size, changed=True)
        found = {}
        for name, words in commands.items():
            out.unlink(missing_ok=True)
            found[name] = cost(*words, statuses="01" if "diff" in name else "0")[1]
        return found

    for format in FORMATS:
        start, short, long = (costs(format, size) for size in (1, small, 10 * small))
        for name in commands:
            ratio = (long[name] - start[name]) / 10 / max(short[name] - start[name], 0.05)
            detail = f"{short[name]:.1f} and {long[name]:.1f} CPU seconds"
            sizes = f"at {small // 10**5} MB over that at {small // 10**6} MB"
            score(f"{name} of {format}, time per byte {sizes}", ratio, detail, at_most=1.5)


if __name__ == "__main__":
    with temp_folder("bench") as folder:
        writing(folder / "wire.jsonl")
        reading(folder / "wire.jsonl")
        durable_writers(folder / "durable.jsonl")
        checking(folder / "wire.jsonl", folder / "large.jsonl")
        scaling(folder, 10**7)
    finish()
