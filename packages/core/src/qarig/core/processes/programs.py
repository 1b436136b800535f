"""Finds the system's own PostgreSQL, Redis and Chromium."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from qarig.core.errors import CannotRunError


@dataclass(frozen=True)
class Program:
    title: str
    setting: str
    commands: tuple[str, ...]
    usual: tuple[str, ...]
    packages: dict[str, str]
    beside: str | None = None
    """Another file that must be in the same folder."""


PROGRAMS = {
    "postgres": Program(
        "PostgreSQL",
        "QA_POSTGRES",
        ("postgres",),
        (
            "usr/lib/postgresql/*/bin/postgres",
            "usr/pgsql-*/bin/postgres",
            "usr/libexec/postgresql*/postgres",
            "usr/local/pgsql/bin/postgres",
            "opt/homebrew/opt/postgresql*/bin/postgres",
            "usr/local/opt/postgresql*/bin/postgres",
            "Applications/Postgres.app/Contents/Versions/*/bin/postgres",
        ),
        {"": "postgresql", "dnf": "postgresql-server", "brew": "postgresql@17"},
        beside="initdb",
    ),
    "redis": Program(
        "Redis",
        "QA_REDIS",
        ("redis-server", "valkey-server"),
        (),
        {"": "redis", "apt-get": "redis-server"},
    ),
    "chromium": Program(
        "Chromium",
        "QA_CHROMIUM",
        ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
        (
            "Applications/Chromium.app/Contents/MacOS/Chromium",
            "Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        ),
        {"": "chromium", "brew": "--cask google-chrome"},
    ),
}
_INSTALLERS = {
    "apt-get": "sudo apt-get install",
    "dnf": "sudo dnf install",
    "pacman": "sudo pacman -S",
    "apk": "sudo apk add",
    "brew": "brew install",
}


def _install_line(program: Program) -> str:
    default = "brew" if sys.platform == "darwin" else "apt-get"
    tool = next((name for name in _INSTALLERS if shutil.which(name)), default)
    return f"{_INSTALLERS[tool]} {program.packages.get(tool, program.packages[''])}"


def _usable(path: Path, program: Program) -> bool:
    complete = not program.beside or (path.resolve().parent / program.beside).is_file()
    return path.is_file() and os.access(path, os.X_OK) and complete


def _newest_first(path: Path) -> list[int]:
    return [-int(number) for number in re.findall(r"\d+", str(path))]


def find_program(name: str) -> Path:
    """Look at the program's `QA_*` variable, then `PATH`, then the usual folders."""
    program = PROGRAMS[name]
    if setting := os.environ.get(program.setting):
        given = Path(shutil.which(setting) or setting).expanduser()
        candidates = [given, *(given / command for command in program.commands)]
        problem = f"is not at {setting}, where {program.setting} points"
    else:
        candidates = [Path(found) for c in program.commands if (found := shutil.which(c))]
        for pattern in program.usual:
            candidates += sorted(Path("/").glob(pattern), key=_newest_first)
        problem = "was not found"
    for path in candidates:
        if _usable(path, program):
            return path.resolve() if program.beside else path
    raise CannotRunError(
        f"{program.title} {problem}. Install it with `{_install_line(program)}`, "
        f"or set {program.setting} to the program or its folder."
    )
