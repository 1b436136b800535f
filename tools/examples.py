"""Runs the examples of a Markdown page in an empty folder: `python tools/examples.py PAGE`.

A `python` block runs as a script, or under pytest if it defines tests. An `sh` block runs in bash.
A block with `title="name"` is only saved under that name, for the blocks after it.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_BLOCK = re.compile(r"(?ms)^```(\w+)([^\n]*)\n(.*?)^```$")


def _command(language: str, code: str) -> list[str]:
    if language == "sh":
        return ["bash", "-euo", "pipefail"]
    has_tests = re.search(r"(?m)^(async )?(def )?test_", code)
    return [sys.executable, "-m", "pytest", "-q"] if has_tests else [sys.executable]


def _run(language: str, code: str, file: Path) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [*_command(language, code), file.name]
    file.write_text(code, "utf-8")
    try:
        return subprocess.run(
            command, cwd=file.parent, env=env, capture_output=True, text=True, timeout=280
        )
    finally:
        file.unlink()


def run_page(page: Path) -> int:
    """Return how many examples ran. Raises `AssertionError` with the output of one that fails."""
    text, count = page.read_text("utf-8"), 0
    with tempfile.TemporaryDirectory(prefix="qarig-examples-") as folder:
        for block in _BLOCK.finditer(text):
            language, info, code = block.groups()
            if title := re.search(r'title="([^"]+)"', info):
                file = Path(folder, title[1])
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(code, "utf-8")
            elif language in ("python", "sh"):
                count += 1
                name = f"test_example_{count}.py" if language == "python" else "run"
                done = _run(language, code, Path(folder, name))
                line = text.count("\n", 0, block.start()) + 1
                output = done.stdout[-3000:] + done.stderr[-3000:]
                assert not done.returncode, f"{page.name}:{line}\n{output}"
    return count


if __name__ == "__main__":
    sys.exit(0 if run_page(Path(sys.argv[1])) else "the page has no example")
