"""One dialect's full run on the fake model, and its time for a request against llmprobe's."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import httpx
from scoreboard import alternating, finish, score, seconds

from qarig.core import Child, temp_folder

QA = [sys.executable, "-m", "qarig.cli", "conformance", "--out", "out"]
RELAY = shlex.join([sys.executable, "-m", "qarig.model_conformance.defects.gateways"])


def timed(folder: Path, command: list[str], *, check: bool = True) -> float:
    env = {**os.environ, "HOME": str(folder), "QA_CONFORMANCE_READY": "port", "DO_NOT_TRACK": "1"}
    return seconds(
        lambda: subprocess.run(command, cwd=folder, env=env, capture_output=True, check=check)
    )


def main(folder: Path, url: str) -> None:
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, "llmprobe@0.6"], check=True)
    probe = str(folder / "node_modules/.bin/llmprobe")
    commands = {
        "qa": [*QA, url, "--api", "chat"],
        "llmprobe": [probe, url, "--no-bench", "--no-save", "--json"],
    }
    sent = {}

    def served() -> int:
        return int(httpx.get(f"{url}/_qa/journal", trust_env=False).json()["total"])

    def per_request(name: str) -> float:
        """The whole command, start-up included, over the requests that the fake saw."""
        before = served()
        took = timed(folder, commands[name], check=name == "qa")
        sent[name] = served() - before
        return took / sent[name]

    ours, theirs = alternating(
        lambda: per_request("qa"), lambda: per_request("llmprobe"), rounds=15
    )
    detail = (
        f"{sent['qa']} requests at {ours * 1000:.1f} ms; "
        f"{sent['llmprobe']} at {theirs * 1000:.1f} ms"
    )
    score("our time for a request over llmprobe's", ours / theirs, detail, at_most=1)
    for mode, target, limit in (("an endpoint", [url], 5), ("a gateway", ["--start", RELAY], 15)):
        times = {
            api: statistics.median(timed(folder, [*QA, *target, "--api", api]) for _ in range(3))
            for api in ("chat", "responses", "messages", "gemini")
        }
        detail = ", ".join(f"{api} {took:.1f} s" for api, took in times.items())
        score(
            f"seconds for the slowest dialect as {mode}", max(times.values()), detail, at_most=limit
        )


if __name__ == "__main__":
    if not shutil.which("npm"):
        sys.exit("not run: this benchmark needs npm")
    with temp_folder() as scratch, Child([sys.executable, "-m", "qarig.cli", "fake"]) as fake:
        fake.wait_ready_sync(lambda: "\n" in fake.output)
        main(scratch, fake.output.strip())
    finish()
