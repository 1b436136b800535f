import os
import subprocess
import sys

import pytest

PLUGIN = '''
from contextlib import asynccontextmanager
from pathlib import Path
import asyncio
import typer
from qarig.core import *

checks = Checks()

class Settings(Section):
    colour: str = "green"
    file: Path | None = None
    hang: bool = False

@checks.must("toy.colour")
async def colour(settings):
    """Only green will do."""
    if settings.colour != "green":
        note = settings.file and settings.file.read_text()
        raise Finding(f"it is {settings.colour} | <b>", note=note)

@checks.must("toy.patience")
async def patience(settings):
    """It ends."""
    if settings.hang:
        with temp_folder() as folder:
            print(folder, flush=True)
            await asyncio.Event().wait()

class Toy(Suite):
    name = "toy"
    settings = Settings
    def checks(self, settings): return list(checks)
    def describe(self, settings): return "a toy"
    @asynccontextmanager
    async def open(self, settings, run): yield settings

SUITE = Toy()

@suite_command(SUITE)
def command(colour: str | None = None):
    """Check a toy."""
    return {"colour": colour}

@hookimpl
def qa_commands(): return [Command("toy", "Check a toy.", "toy_plugin:command")]

@hookimpl
def qa_suites(): return {"toy": "toy_plugin:SUITE"}
'''


@pytest.fixture
def install(tmp_path):
    """Make a module into an installed plugin."""

    def add(name, source):
        (info := tmp_path / "site" / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[qarig]\n{name} = {name}\n")
        (info.parent / f"{name}.py").write_text(source)

    add("toy_plugin", PLUGIN)
    return add


@pytest.fixture
def qa(tmp_path, install, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    def run(*arguments, stdin=b"", **env):
        command = [sys.executable, "-m", "qarig.cli", *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, env=os.environ | env, capture_output=True, timeout=120
        )
        done.text = (done.stdout + done.stderr).decode(errors="replace")
        assert "Traceback" not in done.text
        return done

    return run
