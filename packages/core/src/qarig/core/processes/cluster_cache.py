"""Keeps a new PostgreSQL cluster between runs, since `initdb` takes ten times as long as a copy.

An entry is a tar file: `tar` keeps the owners, and is quicker than `cp` on a thousand small files.
"""

import contextlib
import subprocess
from pathlib import Path

from qarig.core.cache import cache_entry
from qarig.core.processes.watchdog import temp_folder


def entry_for(program: Path, *how_made: object) -> Path | None:
    entry = cache_entry("postgres", program, *how_made)
    return entry and entry.with_suffix(".tar")


def _tar(*arguments: str | Path) -> bool:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(["tar", *arguments], capture_output=True, timeout=120).returncode == 0
    return False


def unpack(entry: Path, folder: Path) -> bool:
    return entry.is_file() and _tar("-xf", entry, "-C", folder)


def store(entry: Path, folder: Path, *names: str) -> None:
    """An entry appears whole or not at all."""
    with contextlib.suppress(OSError), temp_folder("new", parent=entry.parent) as draft:
        if _tar("-cf", draft / entry.name, "-C", folder, *names):
            (draft / entry.name).replace(entry)
