"""Where a plugin runs: in a process of its own or, for debugging, in ours."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import orjson
import psutil

from qarig.core.errors import CannotRunError
from qarig.core.processes.child import Child
from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform.guest.runtime import Guest

_BOOT = (
    "import sys; sys.path += sys.argv[2:]; "
    "from qarig.plugin_platform.guest.runtime import main; main(int(sys.argv[1]))"
)
_BOOT_APART = (
    "import sys; own = sys.path[:]; sys.path += sys.argv[2:]; "
    "from qarig.plugin_platform.guest.runtime import main; "
    "sys.path[:] = own; main(int(sys.argv[1]))"
)
"""In an environment of its own, a plugin cannot import what only the host has."""
_EXIT_WAIT = 1.0


def _import_paths() -> list[str]:
    """The worker has no `PYTHONPATH`, yet must find what we found through ours."""
    ours = [Path(folder).parent for folder in sys.modules["qarig"].__path__]
    extra = [Path(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    return [str(folder.absolute()) for folder in (*ours, *extra, Path(orjson.__file__).parents[1])]


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


class InProcess:
    """Breakpoints work. Nothing is contained: there is no limit of time or memory."""

    pid: int | None = None
    exited = False
    output = ""

    async def start(self, key: str, sock: socket.socket) -> None:
        self._guest = Guest(own_process=False)
        await self._guest.connect(sock.dup())

    def memory(self) -> int:
        return 0

    def children(self) -> list[psutil.Process]:
        return []

    def children_memory(self) -> int:
        return 0

    async def end(self, *, by_itself: bool) -> str:
        self._guest.close()
        return "closed its connection"


class OwnProcess:
    pid: int | None = None

    def __init__(self, python: Path | None = None) -> None:
        self._python, self._boot = str(python or sys.executable), _BOOT_APART if python else _BOOT

    async def start(self, key: str, sock: socket.socket) -> None:
        # -B keeps bytecode out of the package; a relative path lands in the scratch folder.
        python = [self._python, "-P", "-B", "-u", "-X", "utf8", "-X", "faulthandler"]
        with contextlib.ExitStack() as stack:
            self._child = Child(
                [*python, "-c", self._boot, str(sock.fileno()), *_import_paths()],
                name=f"the worker of {key}",
                env={},
                cwd=stack.enter_context(temp_folder("plugin")),
                pass_fds=[sock.fileno()],
            )
            self._scratch = stack.pop_all()
        self.pid = self._child.pid
        self._process = psutil.Process(self.pid)

    @property
    def exited(self) -> bool:
        return not self._child.running

    @property
    def output(self) -> str:
        return self._child.output

    def memory(self) -> int:
        return _resident(self._process)

    def children(self) -> list[psutil.Process]:
        """What the plugin started, daemons too, but not multiprocessing's own helpers."""
        found = []
        for pid in set(self._child.pids()) - {self.pid}:
            with contextlib.suppress(psutil.Error):
                words = " ".join((process := psutil.Process(pid)).cmdline())
                if "resource_tracker" not in words and "multiprocessing.forkserver" not in words:
                    found.append(process)
        return found

    def children_memory(self) -> int:
        try:
            return sum(map(_resident, self._process.children(recursive=True)))
        except psutil.Error:
            return 0

    async def end(self, *, by_itself: bool) -> str:
        """Kill the whole tree, and say how the worker ended."""
        return await asyncio.to_thread(self._end, by_itself)

    def _end(self, by_itself: bool) -> str:
        with self._scratch:
            how = "closed its connection"
            if by_itself:
                with contextlib.suppress(CannotRunError):
                    status = self._child.wait(timeout=_EXIT_WAIT)
                    how = f"exited with status {status}"
                    if status < 0:
                        how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
            self._child.kill()
        return how + "".join(f"\n  | {line}" for line in self._child.tail(5).splitlines())
