"""The folder that a run writes into."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from qarig.core.errors import CannotRunError, UsageError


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


@contextmanager
def claim_folder(folder: Path) -> Iterator[Path]:
    """Lock the user's `--out`, and remove its report, so that a killed run leaves no old pass."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name in ("report.json", "junit.xml", "report.html", "traceback.txt"):
                (folder / name).unlink(missing_ok=True)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {folder}; give another --out") from None
        except OSError as error:
            raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
        yield folder.absolute()


def remove_report(folder: Path) -> None:
    """For a command that may fail before it claims its folder."""
    if folder.exists():
        with claim_folder(folder):
            pass
