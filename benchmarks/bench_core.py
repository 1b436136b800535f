# /// script
# dependencies = ["logfire"]
# ///
"""The sanitizer against Logfire and the same rules in `re`, its growth, and the start of `qa`."""

import json
import random
import re
import subprocess
import sys
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

from logfire._internal.scrubbing import Scrubber
from scoreboard import alternating, finish, score, seconds

from qarig.core import Sanitizer, temp_folder
from qarig.core.sanitize.literals import secret_rule
from qarig.core.sanitize.paths import path_rules
from qarig.core.sanitize.rules import MARK, SECRET_RULES

MB = 1 << 20
SECRET = "registered-s3cret/value"
NEAR_MATCHES = {
    "eyJ-": b"eyJ-",
    "short keys": b"sk-short password token= Bearer ",
    "BEGIN": b"-----BEGIN ",
    "URLs": b"a://b:c",
}
BARE_TYPER = """
import typer
app = typer.Typer()
for name in "abcdefghijklmn":
    app.command(name, help="Do one thing.")(lambda: None)
app()
"""


def log_text(size: int) -> bytes:
    """A server's log and model traffic, with a secret in one line of a hundred."""
    rng, lines = random.Random(7), []
    secrets = [
        f"key sk-{'a1' * 20}",
        f"sent {SECRET}",
        "postgres://app:pw@db/x",
        "password=hunter2",
    ]
    for number in range(12_000):
        chunk = {
            "id": f"{rng.getrandbits(64):x}",
            "delta": {"content": "a word"},
            "max_tokens": number,
        }
        request = f'INFO 127.0.0.1:{number} "POST /api/v1/sessions/{number}/messages HTTP/1.1" 200'
        lines.append(
            rng.choice(secrets if number % 100 == 0 else [f"data: {json.dumps(chunk)}", request])
        )
    return repeated("\n".join(lines).encode() + b"\n", size)


def repeated(piece: bytes, size: int) -> bytes:
    return (piece * (size // len(piece) + 1))[:size]


def with_re(data: bytes) -> bytes:
    """One pass for each rule, without our second pass or the checks on each match."""
    for rule in (*SECRET_RULES, *path_rules(), secret_rule(SECRET)):
        data = re.sub(rule.pattern.encode("latin-1"), MARK, data)
    return data


def with_logfire(data: bytes) -> list[str]:
    """It knows keywords alone, and replaces a whole value, so each line is one."""
    scrub = Scrubber(None).scrub_value
    return [scrub(("attributes", "line"), line)[0] for line in data.decode().splitlines()]


def sanitizer_speed() -> None:
    redact = Sanitizer(secrets=[SECRET]).redact_bytes
    sample = log_text(MB)
    assert b"hunter2" not in redact(sample) + with_re(sample)
    assert "hunter2" not in "".join(with_logfire(sample))
    works = (partial(work, sample) for work in (redact, with_re, with_logfire))
    ours, theirs, peer = alternating(*(partial(seconds, work) for work in works), rounds=3)
    score(
        "sanitizer, times Logfire",
        peer / ours,
        f"{1 / ours:.0f} and {1 / peer:.1f} MB/s",
        at_least=1,
    )
    score(
        "sanitizer, times re",
        theirs / ours,
        f"{1 / ours:.0f} and {1 / theirs:.2f} MB/s",
        at_least=20,
    )
    for name, piece in {"a log": log_text(MB), **NEAR_MATCHES}.items():
        works = (partial(redact, repeated(piece, size * MB)) for size in (10, 100))
        first, second = alternating(*(partial(seconds, work) for work in works), rounds=3)
        detail = f"{10 / first:.0f} and {100 / second:.0f} MB/s"
        score(f"time per byte, 100 MB over 10 MB, {name}", second / first / 10, detail, at_most=1.5)


def start_up() -> None:
    def run(*command: object, cwd: Path | None = None) -> float:
        words = list(map(str, command))
        return seconds(lambda: subprocess.run(words, cwd=cwd, check=True, capture_output=True))

    qa = Path(sys.executable).with_name("qa")
    ours, bare = alternating(
        lambda: run(qa, "--help"),
        lambda: run(sys.executable, "-c", BARE_TYPER, "--help"),
        rounds=41,
    )
    score(
        "qa --help over bare Typer",
        ours / bare,
        f"{ours * 1000:.0f} and {bare * 1000:.0f} ms",
        at_most=1.3,
    )

    names = [
        point.name for point in entry_points(group="pytest11") if point.module.startswith("qarig")
    ]
    with temp_folder() as folder:
        (folder / "test_one.py").write_text("def test_one():\n    assert 1 + 1 == 2\n")
        pytest = (sys.executable, "-m", "pytest", "-q")
        loaded, blocked = alternating(
            lambda: run(*pytest, cwd=folder),
            lambda: run(*pytest, *(f"-pno:{name}" for name in names), cwd=folder),
            rounds=41,
        )
    detail = f"{len(names)} plugins; {loaded * 1000:.0f} and {blocked * 1000:.0f} ms"
    score("pytest's start with our plugins over without", loaded / blocked, detail, at_most=1.05)


if __name__ == "__main__":
    start_up()
    sanitizer_speed()
    finish()
