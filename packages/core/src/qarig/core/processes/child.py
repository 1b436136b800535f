"""One child process, with everything that it starts."""

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from qarig.core.errors import CannotRunError
from qarig.core.processes import tree
from qarig.core.processes.watchdog import TAG_PREFIX, WATCHDOG
from qarig.core.sanitize import current_sanitizer, excerpt
from qarig.core.waiting import WaitTimeoutError, wait_for, wait_for_sync

if TYPE_CHECKING:
    import psutil

_KEPT_OUTPUT = 4 << 20
_LARGEST_LOG = 64 << 20


class Child:
    """Starts a command at once. A text is run by the shell; a list is not.

    Use it with `with` or `async with`. Its whole tree ends on exit, and also if we are killed.
    Its output is kept in memory as it is, for checks to judge, and goes to `log` redacted.
    `popen` passes further arguments to `subprocess.Popen`, such as `user` or `pass_fds`.
    """

    def __init__(
        self,
        command: str | Sequence[str | Path],
        *,
        name: str = "the command",
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        log: Path | None = None,
        **popen: Any,
    ) -> None:
        self.name = name
        self._sanitizer = current_sanitizer()
        self._tag = TAG_PREFIX + secrets.token_hex(8)
        self._output = bytearray()
        self._ended = False
        # Tags of our own ancestors stay, so that they can still find this tree.
        tags = {key: "1" for key in [*os.environ, self._tag] if key.startswith(TAG_PREFIX)}
        WATCHDOG.tell("tree", self._tag)
        try:
            self._process = subprocess.Popen(
                command if isinstance(command, str) else list(map(str, command)),
                shell=isinstance(command, str),
                env={**(os.environ if env is None else env), **tags},
                cwd=cwd,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, **popen},
            )
        except (OSError, ValueError) as error:
            WATCHDOG.tell("forget", self._tag)
            raise CannotRunError(f"cannot start {name}: {error}") from None
        self.pid = self._process.pid
        WATCHDOG.tell("tree", self._tag, self.pid)
        self._reader = threading.Thread(target=self._read, args=(log,), daemon=True)
        self._reader.start()

    @property
    def returncode(self) -> int | None:
        if self._process.returncode is None and self._process.poll() is not None:
            WATCHDOG.tell("reaped", self._tag)
        return self._process.returncode

    @property
    def running(self) -> bool:
        return self.returncode is None

    @property
    def output(self) -> str:
        """At least the last 4 MiB of stdout and stderr, not sanitized."""
        if not self.running:
            self._reader.join(0.5)
        return bytes(self._output).decode("utf-8", "replace")

    def tail(self, lines: int = 20) -> str:
        """The end of the output, sanitized."""
        last = self._sanitizer.redact(self.output).splitlines()[-lines:]
        return "\n".join(excerpt(line, 500) for line in last)

    def pids(self) -> list[int]:
        """The live processes of the tree."""
        return [] if self._ended else [p.pid for p in self._members()]

    async def wait_ready(
        self, probe: Callable[[], Awaitable[object]], *, timeout: float = 60.0
    ) -> None:
        """Wait until the probe says yes. An early exit or a timeout shows the log's tail."""

        async def ready() -> object:
            self._require_running()
            return await probe()

        try:
            await wait_for(ready, timeout=timeout)
        except WaitTimeoutError:
            raise self._failed(f"was not ready after {timeout:g} s") from None

    def wait_ready_sync(self, probe: Callable[[], object], *, timeout: float = 60.0) -> None:
        """`wait_ready` for code without an event loop."""

        def ready() -> object:
            self._require_running()
            return probe()

        try:
            wait_for_sync(ready, timeout=timeout, interval=0.003)
        except WaitTimeoutError:
            raise self._failed(f"was not ready after {timeout:g} s") from None

    def wait(self, *, timeout: float = 60.0) -> int:
        """Block until the command exits, and return its status."""
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self._failed(f"did not end within {timeout:g} s") from None
        WATCHDOG.tell("reaped", self._tag)
        return status

    def signal(self, number: int) -> None:
        """Signal the whole tree, such as with SIGSTOP and SIGCONT to pause and resume it."""
        if not self._ended:
            tree.send(self._members(), number)

    def stop(self, *, grace: float = 5.0) -> None:
        """SIGTERM the tree, then SIGKILL what is left after `grace` seconds. Blocks."""
        if self._ended:
            return
        try:
            processes = self._members()
            tree.send(processes, signal.SIGTERM)
            tree.send(processes, signal.SIGCONT)
            if not tree.gone_within(processes, grace):
                tree.kill_each(processes)
        finally:
            self.kill()

    def kill(self) -> None:
        """SIGKILL the tree. Blocks until it is gone."""
        if self._ended:
            return
        tree.kill(self._session(), self._tag)
        self._process.wait(5)
        self._reader.join(5)
        if self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()
        self._ended = True
        WATCHDOG.tell("forget", self._tag)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    def _session(self) -> int | None:
        return self.pid if self.running else tree.session_left_by(self.pid)

    def _members(self) -> "list[psutil.Process]":
        return tree.members(self._session(), self._tag)

    def _require_running(self) -> None:
        if (status := self.returncode) is not None:
            raise self._failed(f"exited with status {status} before it was ready")

    def _failed(self, what: str) -> CannotRunError:
        tail = "".join(f"\n  | {line}" for line in self.tail().splitlines())
        said = f"Its last output:{tail}" if tail else "It printed nothing."
        return CannotRunError(f"{self.name} {what}. {said}")

    def _read(self, log: Path | None) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, contextlib.ExitStack() as stack:
            file: IO[bytes] | None = None
            if log:
                # A log that cannot be written must not block the child on a full pipe.
                with contextlib.suppress(OSError):
                    log.parent.mkdir(parents=True, exist_ok=True)
                    file = stack.enter_context(log.open("ab", buffering=0))
            stream = self._sanitizer.stream()
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._output += chunk
                if len(self._output) > 2 * _KEPT_OUTPUT:
                    # From a line's start, or the tail could begin with half a secret.
                    start = self._output.find(b"\n", _KEPT_OUTPUT) + 1
                    del self._output[: start or len(self._output)]
                if file and file.tell() < _LARGEST_LOG:
                    with contextlib.suppress(OSError):
                        file.write(stream.feed(chunk))
            if file:
                full = file.tell() >= _LARGEST_LOG
                file.write(b"[cut: the log passed 64 MiB]\n" if full else stream.close())
