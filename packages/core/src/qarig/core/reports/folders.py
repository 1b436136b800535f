"""The folder that a run writes into."""

import itertools
from datetime import UTC, datetime
from pathlib import Path

from qarig.core.errors import CannotRunError


def new_run_id() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")


def new_run_folder(parent: Path, run_id: str) -> Path:
    """Create `parent/run_id`, or `run_id-2` and so on where another run got there first."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = parent / (run_id if number == 1 else f"{run_id}-{number}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise CannotRunError(f"cannot write to {parent}: {error.strerror}; use --out") from None
    return folder
