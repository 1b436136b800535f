"""One throwaway PostgreSQL for all the workers of an xdist run.

No worker can own it, since any may finish or crash first. So the first that needs it starts a
keeper process. Each user holds a shared lock on one file; the keeper waits for the exclusive
lock, which the kernel grants once the last of them has let go or died.
"""

import contextlib
import fcntl
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from filelock import FileLock

from qarig.core import CannotRunError, QarigError, throwaway_postgres
from qarig.kernel_testing.stores.reset import SERVER_SETTINGS


def _start_keeper(folder: Path, locale: str | None) -> None:
    keeper = subprocess.Popen(
        [sys.executable, "-m", __name__, str(folder), locale or ""],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=keeper.wait, daemon=True).start()
    assert keeper.stdout
    with keeper.stdout as answer:
        if problem := json.loads(answer.readline() or '"the keeper of PostgreSQL died"'):
            raise CannotRunError(problem)


def _is_free(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    fcntl.flock(file, fcntl.LOCK_UN)
    return True


@contextlib.contextmanager
def shared_postgres(folder: Path, locale: str | None = None) -> Iterator[str]:
    """The URL of the server of all processes that name this private folder."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / "users").open("a") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        with FileLock(folder / "start", timeout=300):
            if not (folder / "url").exists():
                _start_keeper(folder, locale)
        try:
            yield (folder / "url").read_text()
        finally:
            fcntl.flock(users, fcntl.LOCK_UN)
            if _is_free(users, fcntl.LOCK_EX) or not _is_free(users, fcntl.LOCK_SH):
                # We were the last: stay until the server is gone.
                with contextlib.suppress(TimeoutError), FileLock(folder / "keeper", timeout=30):
                    pass


def _keep(folder: Path, locale: str | None) -> None:
    with FileLock(folder / "keeper"), (folder / "users").open("a") as users:
        try:
            with throwaway_postgres(settings=SERVER_SETTINGS, locale=locale) as server:
                (folder / "url").write_text(server.url)
                try:
                    print(json.dumps(None), flush=True)
                    fcntl.flock(users, fcntl.LOCK_EX)
                finally:
                    (folder / "url").unlink(missing_ok=True)
        except QarigError as error:
            print(json.dumps(str(error)), flush=True)


if __name__ == "__main__":
    _keep(Path(sys.argv[1]), sys.argv[2] or None)
