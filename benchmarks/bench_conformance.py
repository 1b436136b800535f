"""One dialect's full run against llmprobe from npm, on the same fake model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scoreboard import alternating, finish, score, seconds

from qarig.core import Child, temp_folder


def main(folder: Path, url: str) -> None:
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, "llmprobe@0.6"], check=True)
    commands = {
        "qa": [
            sys.executable,
            "-m",
            "qarig.cli",
            "conformance",
            url,
            "--api",
            "chat",
            "--out",
            "out",
        ],
        "llmprobe": [
            folder / "node_modules/.bin/llmprobe",
            url,
            "--no-bench",
            "--no-save",
            "--json",
        ],
    }
    output = {}

    def run(name: str) -> float:
        def work() -> None:
            env = {**os.environ, "HOME": str(folder)}
            output[name] = subprocess.run(
                commands[name], cwd=folder, env=env, capture_output=True
            ).stdout

        return seconds(work)

    ours, theirs = alternating(lambda: run("qa"), lambda: run("llmprobe"), rounds=15)
    own = len(json.loads((folder / "out/report.json").read_text())["results"])
    tests = json.loads(output["llmprobe"])["conformance"]["results"]
    chat = sum(test["surface"] == "chat" for test in tests)
    detail = f"{own} checks in {ours:.2f} s; {len(tests)} tests, {chat} on chat, in {theirs:.2f} s"
    score("our chat run over llmprobe's run", ours / theirs, detail, at_most=1)


if __name__ == "__main__":
    if not shutil.which("npm"):
        sys.exit("not run: this benchmark needs npm")
    with temp_folder() as scratch, Child([sys.executable, "-m", "qarig.cli", "fake"]) as fake:
        fake.wait_ready_sync(lambda: "\n" in fake.output)
        main(scratch, fake.output.strip())
    finish()
