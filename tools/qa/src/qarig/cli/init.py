"""`qa init`: looks at the project and writes a commented qa.toml."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from qarig.core import UsageError
from qarig.core.reports.terminal import say
from qarig.core.running.config import Config

_MOST_FILES = 3000
_READ = 200_000
_NOT_SOURCE = ("node_modules", "venv", "build", "dist", "site-packages", "__pycache__")
_UVICORN = "uvicorn {module}:{name} --host 127.0.0.1 --port {{port}}"


class _Clue(NamedTuple):
    suite: str
    key: str
    value: str
    file: str
    """A glob of the file's name."""
    pattern: str
    sure: bool = True
    """An unsure guess is written as a comment."""


_CLUES = (
    _Clue(
        "loop",
        "start",
        "GRADIO_SERVER_PORT={{port}} python {path}",
        "*.py",
        r"(?m)^(import|from) gradio",
    ),
    _Clue(
        "loop",
        "start",
        "streamlit run {path} --server.port {{port}} --server.address 127.0.0.1 "
        "--server.headless true",
        "*.py",
        r"\.chat_input\(",
    ),
    _Clue(
        "loop", "start", "chainlit run {path} --port {{port}} --headless", "*.py", r"\.on_message\b"
    ),
    _Clue(
        "conformance",
        "start",
        "litellm --config {path} --host 127.0.0.1 --port {{port}}",
        "*.y*ml",
        r"(?s)model_list:.*litellm_params",
        sure=False,
    ),
    _Clue(
        "conformance",
        "provider",
        "{module}:{name}",
        "*.py",
        r"def (?P<name>\w+)\([^)]*\)[^:]*:(?:(?!\ndef )[\s\S]){0,2000}?ProviderTarget\(",
    ),
    _Clue(
        "conformance",
        "start",
        _UVICORN,
        "*.py",
        r"(?s)^(?=.*chat/completions).*?(?P<name>\w+) = FastAPI\(",
        sure=False,
    ),
    _Clue(
        "kernel", "start", _UVICORN, "*.py", r"(?P<name>\w+) = (FastAPI|Starlette)\(", sure=False
    ),
    _Clue("plugins", "dir", "{folder}", "plugin.json", r'"entry"'),
)
_EXAMPLES = {
    "conformance": (
        "A model endpoint (url), a gateway (start) or an adapter (provider).",
        {"url": "http://127.0.0.1:8000/v1"},
    ),
    "kernel": (
        "An agent server. It gets PORT, DATABASE_URL and the fake model as OPENAI_BASE_URL.",
        {"start": "uvicorn app:app --port {port}", "driver": "a2a"},
    ),
    "loop": (
        "A chat app, in a browser. It gets PORT and the fake model as OPENAI_BASE_URL.",
        {"start": "python app.py --port {port}"},
    ),
    "offload": (
        "A runtime that moves slow tools to the background.",
        {"target": "my_module:target"},
    ),
    "plugins": ("A plugin package, or a folder of them.", {"dir": "plugins"}),
}
_HEAD = """\
# `qa all` runs each suite that has a table here. Flags and QA_* variables beat these values.

# baseline = "qa-baseline.json"  # known findings; `qa report baseline` writes it
# policy = "qa-policy.toml"      # allowed hosts, forbidden terms and expected errors
# strict = true                  # a warning fails the run
"""


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _NOT_SOURCE)
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("test_"))


def _guesses(root: Path) -> dict[str, tuple[_Clue, str, str]]:
    """For each suite, the first clue that a file gives: with the value, and the file's path."""
    found: dict[str, tuple[_Clue, str, str]] = {}
    files = [file for file, _ in zip(_files(root), range(_MOST_FILES), strict=False)]
    for clue in _CLUES:
        for file in (f for f in files if f.match(clue.file) and f.is_file()):
            if clue.suite in found or not os.access(file, os.R_OK):
                continue
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                match = re.search(clue.pattern, opened.read(_READ))
            if match:
                path = file.relative_to(root)
                module = ".".join(path.with_suffix("").parts).removeprefix("src.")
                folder = path.parent.parent if len(path.parts) > 2 else path.parent
                names = {"path": shlex.quote(str(path)), "module": module, "folder": folder}
                found[clue.suite] = clue, clue.value.format(**names, **match.groupdict()), str(path)
    return found


def _render(guesses: dict[str, tuple[_Clue, str, str]]) -> str:
    text = _HEAD
    for suite, (about, values) in _EXAMPLES.items():
        text += f"\n# {about}\n"
        mark = "# "
        if suite in guesses:
            clue, value, path = guesses[suite]
            values = {clue.key: value} | ({"driver": "a2a"} if suite == "kernel" else {})
            mark = "" if clue.sure else "# "
            text += f"# Guessed from {json.dumps(path)}.\n"
        lines = [
            f"[{suite}]",
            *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in values.items()),
        ]
        text += "".join(f"{mark}{line}\n" for line in lines)
    return text


def command(folder: Annotated[Path, typer.Argument(help="The project.")] = Path()) -> None:
    """Write a starter qa.toml from what the project holds. Never overwrites one."""
    if (pyproject := folder / "pyproject.toml").is_file() and Config.load(pyproject).data:
        raise UsageError(f"{pyproject} already has [tool.qa], which a qa.toml would hide")
    guesses, file = _guesses(folder), folder / "qa.toml"
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(_render(guesses))
    except FileExistsError:
        raise UsageError(f"{file} exists, and is left as it is") from None
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    for suite, (clue, _, path) in guesses.items():
        say(f"{suite}: {'set up' if clue.sure else 'a guess, commented out,'} from {path}")
    ready = any(clue.sure for clue, _, _ in guesses.values())
    say(f"wrote {file}; " + ("now run `qa all`" if ready else "uncomment the suites that you need"))
