"""Keeps a new PostgreSQL cluster between runs, since `initdb` takes ten times as long as a copy.

An entry is a tar file: `tar` keeps the owners, and is quicker than `cp` on a thousand small files.
"""

import contextlib
import hashlib
import os
import subprocess
from pathlib import Path

from qarig.core.processes.watchdog import temp_folder


def entry_for(program: Path, *how_made: object) -> Path | None:
    """The place for these binaries' cluster. It holds a password, so it is for this user alone."""
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qarig", "postgres")
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.stat().st_uid != os.geteuid():
            return None
    except (OSError, RuntimeError):
        return None
    key = repr((str(program), program.stat().st_mtime_ns, how_made))
    return root / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.tar"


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
