"""Tells the watchdog process what to clean up if we die."""

import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from qarig.core.processes import tree

TAG_PREFIX = "QARIG_CHILD_"


def _start() -> subprocess.Popen[bytes]:
    """Whoever signals our whole tree must not end the watchdog. It inherits what we block."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        return subprocess.Popen(
            [sys.executable, "-P", tree.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def tell(
        self,
        action: Literal["tree", "reaped", "folder", "forget"],
        name: str,
        leader: int | None = None,
    ) -> None:
        with self._lock:
            if self._process is None:
                self._process = _start()
            assert self._process.stdin
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps([action, name, leader]).encode() + b"\n")

    def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)

    def disown(self) -> None:
        """A forked copy of us must not keep the pipe open."""
        self._lock = threading.Lock()
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._process.returncode = 0
        self._process = None


WATCHDOG = _Watchdog()
atexit.register(WATCHDOG.close)
os.register_at_fork(after_in_child=WATCHDOG.disown)


@contextlib.contextmanager
def temp_folder(name: str = "tmp", *, parent: Path | None = None) -> Iterator[Path]:
    """A private folder that is removed on exit, and also if this process is killed."""
    folder = tempfile.mkdtemp(prefix=f"qarig-{name}-", dir=parent)
    WATCHDOG.tell("folder", folder)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        WATCHDOG.tell("forget", folder)
