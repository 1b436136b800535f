"""Replicas of any start command."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from pathlib import Path

import psutil

from qarig.core import (
    AppSettings,
    CannotRunError,
    Child,
    UsageError,
    free_port,
    start_app,
    temp_folder,
)
from qarig.kernel_testing.replicas.link import Link, open_link, store_address

Probe = Callable[[str], Awaitable[object]]


class Replica:
    """One start of the command, with the processes beside it. It keeps its port for good."""

    def __init__(
        self,
        name: str,
        settings: AppSettings,
        variables: Mapping[str, str],
        links: Mapping[str, Link],
        probe: Probe | None,
        logs: Path | None,
    ) -> None:
        self.name, self.port = name, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.links = links
        """Its link to each store, by the name of the store's variable."""
        self._settings, self._probe, self._logs = settings, probe, logs
        self._variables = {**variables, **{key: link.url for key, link in links.items()}}
        self._stack = contextlib.AsyncExitStack()
        self._children: list[Child] = []
        self._past_output = ""

    @property
    def pid(self) -> int:
        return self._children[0].pid

    @property
    def running(self) -> bool:
        """Whether all its processes are alive. Paused counts as alive."""
        return bool(self._children) and all(child.running for child in self._children)

    @property
    def output(self) -> str:
        """What it has printed over all its starts, not sanitized."""
        return self._past_output + "".join(child.output for child in self._children)

    def tail(self) -> str:
        """The end of its output, sanitized."""
        return "\n".join(child.tail() for child in self._children)

    async def kill(self) -> None:
        """SIGKILL every process of it."""
        await self._each(Child.kill)

    async def stop(self, *, grace: float = 10.0) -> None:
        """SIGTERM, then SIGKILL what is left after `grace` seconds."""
        await self._each(lambda child: child.stop(grace=grace))

    async def pause(self) -> None:
        """Freeze it with SIGSTOP. Its connections stay open."""
        await self._each(lambda child: child.signal(signal.SIGSTOP))

    async def resume(self) -> None:
        await self._each(lambda child: child.signal(signal.SIGCONT))

    async def restart(self) -> None:
        """Stop it if it runs, start it again, and wait until it is ready."""
        await self._stack.aclose()
        self._past_output, self._children = self.output, []
        try:
            starting = start_app(self._settings, self._variables, logs=self._logs, port=self.port)
            app = await self._stack.enter_async_context(starting)
            self._children = [app.child, *(other.child for other in app.beside.values())]
            if probe := self._probe:
                limit = self._settings.start_timeout
                await app.child.wait_ready(lambda: probe(self.url), timeout=limit)
        except CannotRunError as error:
            raise CannotRunError(f"{self.name}: {error}") from None

    async def _each(self, act: Callable[[Child], object]) -> None:
        await asyncio.gather(*(asyncio.to_thread(act, child) for child in self._children))


def pid_owning_local_port(port: int, pids: Iterable[int]) -> int | None:
    """The one of `pids` that has a TCP socket on this local port, itself or in a descendant.

    So the answer for a server behind `sh -c`, `npm` or `uv run` is the wrapper that you started.
    """
    nearest: dict[int, tuple[int, int]] = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(pid)
            family = [root, *root.children(recursive=True)]
            for process in family:
                # Where one given pid descends from another, the smaller family is the nearer.
                claim = (len(family), pid)
                nearest[process.pid] = min(nearest.get(process.pid, claim), claim)
    for member, (_, pid) in nearest.items():
        with contextlib.suppress(psutil.Error):
            sockets = psutil.Process(member).net_connections("tcp")
            if any(socket.laddr and socket.laddr.port == port for socket in sockets):
                return pid
    return None


class Replicas(tuple[Replica, ...]):
    """The replicas that `start_replicas` started, in order."""

    def owner_of(self, port: int) -> Replica | None:
        """The replica at the client's end of a connection, such as a model call's `peer_port`."""
        # By `pids`, which also finds a daemon that left its parent.
        owners = {pid: r for r in self for child in r._children for pid in child.pids()}
        return owners.get(pid_owning_local_port(port, owners) or 0)


@contextlib.asynccontextmanager
async def start_replicas(
    command: str | AppSettings,
    *,
    count: int = 2,
    stores: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    probe: Probe | None = None,
    logs: Path | None = None,
) -> AsyncIterator[Replicas]:
    """Start a shell command `count` times. The first starts alone, so that it can migrate.

    The command gets `PORT` (also as `{port}`), `REPLICA` (1, 2, ...), a `TMPDIR` that is removed
    at the end, and `env`. `stores` are variables too, such as `DATABASE_URL`, but each replica
    reaches them by a link of its own. `probe` is given a replica's URL, and says if it is ready.
    """
    settings = AppSettings(start=command) if isinstance(command, str) else command
    if count < 1 or not settings.start:
        raise UsageError("start_replicas needs a start command, and a count of at least 1")
    stores = stores or {}
    async with contextlib.AsyncExitStack() as stack:
        # A replica that we kill cannot remove its temporary files.
        env = {"TMPDIR": str(stack.enter_context(temp_folder("replicas"))), **(env or {})}
        replicas: list[Replica] = []
        for number in range(1, count + 1):
            links = {
                key: await stack.enter_async_context(open_link(url, address))
                for key, url in stores.items()
                if (address := store_address(url))
            }
            variables = {**env, **stores, "REPLICA": str(number)}
            folder = logs and logs / f"replica-{number}"
            replicas.append(Replica(f"replica {number}", settings, variables, links, probe, folder))
        try:
            await replicas[0].restart()
            try:
                async with asyncio.TaskGroup() as group:
                    for replica in replicas[1:]:
                        group.create_task(replica.restart())
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            yield Replicas(replicas)
        finally:
            await asyncio.gather(*(replica._stack.aclose() for replica in replicas))
