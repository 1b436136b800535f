"""`qa init`: looks at the project and writes a commented qa.toml."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from qarig.cli import workflow
from qarig.core import Example, UsageError, registry
from qarig.core.reports.terminal import say
from qarig.core.running.config import Config

_MOST_FILES = 3000
_READ = 200_000
_NOT_SOURCE = ("node_modules", "venv", "build", "dist", "site-packages", "__pycache__")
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


class _Guess(NamedTuple):
    values: dict[str, object]
    sure: bool
    path: Path


def _guess(example: Example, root: Path, files: list[Path]) -> _Guess | None:
    """From the first clue that a file gives."""
    for clue in example.clues:
        for file in files:
            if not (file.match(clue.glob) and file.is_file() and os.access(file, os.R_OK)):
                continue
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                match = re.search(clue.pattern, opened.read(_READ))
            if match:
                path = file.relative_to(root)
                names = match.groupdict() | {
                    "file": path,
                    "path": shlex.quote(str(path)),
                    "module": ".".join(path.with_suffix("").parts).removeprefix("src."),
                    "folder": path.parent.parent if len(path.parts) > 2 else path.parent,
                    "grandparent": shlex.quote(str(path.parent.parent)),
                }
                values = {
                    key: value.format(**names) if isinstance(value, str) else value
                    for key, value in clue.values.items()
                }
                return _Guess(values, clue.sure, path)
    return None


def _table(suite: str, example: Example, guess: _Guess | None) -> str:
    values = (guess or example).values
    lines = [
        f"[{suite}]",
        *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in values.items()),
    ]
    source = f"# Guessed from {json.dumps(str(guess.path))}.\n" if guess else ""
    mark = "" if guess and guess.sure else "# "
    return f"\n# {example.comment}\n{source}" + "".join(f"{mark}{line}\n" for line in lines)


def _create(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except FileExistsError:
        raise UsageError(f"{file} exists, and is left as it is") from None
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None


def _write_config(folder: Path) -> None:
    examples = {name: e for name in registry.suites() if (e := registry.load_suite(name).example)}
    files = list(islice(_files(folder), _MOST_FILES))
    guesses = {name: g for name, e in examples.items() if (g := _guess(e, folder, files))}
    tables = (_table(name, example, guesses.get(name)) for name, example in examples.items())
    _create(file := folder / "qa.toml", _HEAD + "".join(tables))
    for suite, guess in guesses.items():
        say(f"{suite}: {'set up' if guess.sure else 'a guess, commented out,'} from {guess.path}")
    ready = any(guess.sure for guess in guesses.values())
    say(f"wrote {file}; " + ("now run `qa all`" if ready else "uncomment the suites that you need"))


def _write_workflow(folder: Path, config: Config, source: str) -> None:
    suites = [name for name in registry.known_suites() if config.table(name) is not None]
    if not suites:
        # It would check the built-in targets, and pass.
        raise UsageError("the config has no suite yet; set one up, and run this again")
    (file := folder / workflow.PATH).parent.mkdir(parents=True, exist_ok=True)
    _create(file, workflow.render(suites, source))
    unknown = "; set QARIG in it to where pip gets qarig" * (source == workflow.UNKNOWN_SOURCE)
    say(f"wrote {file} for {', '.join(suites)}{unknown}")


def command(
    folder: Annotated[Path, typer.Argument(help="The project.")] = Path(),
    ci: Annotated[
        Literal["github"] | None, typer.Option(help="Also write a workflow for this CI.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the workflow's pip gets qarig.")
    ] = None,
) -> None:
    """Write a starter qa.toml from what the project holds. Never overwrites a file."""
    file, pyproject = folder / "qa.toml", folder / "pyproject.toml"
    if not file.exists() and pyproject.is_file() and Config.load(pyproject).data:
        if not ci:
            raise UsageError(f"{pyproject} already has [tool.qa], which a qa.toml would hide")
        file = pyproject
    elif not (ci and file.exists()):
        _write_config(folder)
    if ci:
        _write_workflow(folder, Config.load(file), source or workflow.own_source())
