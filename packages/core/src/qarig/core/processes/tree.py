"""Finds and ends all the processes that one child gave rise to.

Run as a script, this is the watchdog: it ends what is still registered when its stdin closes, which
happens even if the parent is killed outright. It imports nothing of qarig, so it starts quickly.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_OWN_PATH = "/qarig/core/processes/tree.py"
"""Its end alone, since a child may run qarig from another environment."""
_CLEAN_UP_TIME = 5.0


def _belongs(process: "psutil.Process", leader: int | None, tag: str) -> bool:
    import psutil

    try:
        # The tag in the environment finds a daemon that left both its parent and its session.
        return os.getsid(process.pid) == leader or tag in process.environ()
    except (OSError, psutil.Error):
        return False


def alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def session_left_by(leader: int) -> int | None:
    """The session of a reaped leader. Once that is empty, a stranger may get its id."""
    import psutil

    return None if psutil.pid_exists(leader) else leader


def members(leader: int | None, tag: str) -> "list[psutil.Process]":
    """The live processes in the leader's session or with the tag, and their descendants."""
    import psutil

    parents: dict[psutil.Process, int] = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            parents[process] = process.ppid()
    found = [process for process in parents if _belongs(process, leader, tag)]
    for process in found:
        found += [p for p, parent in parents.items() if parent == process.pid and p not in found]
    return [process for process in found if process.pid != os.getpid() and alive(process)]


def send(processes: "Iterable[psutil.Process]", number: int) -> None:
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def gone_within(processes: "list[psutil.Process]", seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(map(alive, processes)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _is_watchdog(process: "psutil.Process") -> bool:
    import psutil

    try:
        return any(word.endswith(_OWN_PATH) for word in process.cmdline())
    except psutil.Error:
        return False


def kill_each(processes: "list[psutil.Process]") -> None:
    """A watchdog among them goes last, so that it can clean up after its owner."""
    watchdogs = list(filter(_is_watchdog, processes))
    send([process for process in processes if process not in watchdogs], signal.SIGKILL)
    send(watchdogs, signal.SIGCONT)
    gone_within(watchdogs, _CLEAN_UP_TIME)
    send(watchdogs, signal.SIGKILL)


def kill(leader: int | None, tag: str) -> None:
    """SIGKILL until none is left: a process may fork between our look and our signal."""
    for _ in range(10):
        if not (processes := members(leader, tag)):
            return
        kill_each(processes)
        gone_within(processes, 1)


def _watch() -> None:
    trees: dict[str, int | None] = {}
    reaped: set[str] = set()
    folders: set[str] = set()
    for line in sys.stdin:
        with contextlib.suppress(ValueError):
            action, name, leader = json.loads(line)
            if action == "tree":
                trees[name] = leader
            elif action == "reaped":
                reaped.add(name)
            elif action == "folder":
                folders.add(name)
            else:
                trees.pop(name, None)
                reaped.discard(name)
                folders.discard(name)
    for tag, leader in trees.items():
        kill(session_left_by(leader) if leader and tag in reaped else leader, tag)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch()
    os._exit(0)  # our owner waits for this, and there is nothing to flush
