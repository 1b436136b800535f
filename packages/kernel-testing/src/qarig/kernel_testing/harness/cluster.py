"""The replicas under test and their database, with a timeline of the faults injected."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from qarig.core import CannotRunError, Finding, Postgres
from qarig.core.suites.evidence import Moment
from qarig.core.waiting import finish_all
from qarig.kernel_testing.replicas.group import Replica, Replicas

Fault = Callable[[Replica], Awaitable[None]]


async def cut_off(replica: Replica, *, silent: bool = False) -> None:
    for link in replica.links.values():
        await link.cut(silent=silent)


@dataclass
class Cluster:
    urls: Sequence[str]
    replicas: Replicas
    """Empty when the replicas were attached."""
    postgres: Postgres | None
    """Only a server that is ours to restart."""
    notice: Callable[[str], None]
    started: float
    timeline: list[Moment] = field(default_factory=list)
    down: set[int] = field(default_factory=set)
    """The replicas that a fault has taken out."""
    stuck_in: str | None = None
    """The first check that found a run which did not end after a fault."""
    tried_restart: bool = False
    lost_in_restart: Finding | None = None
    """Set if a finished conversation was gone after that restart."""
    starts: Counter[int] = field(default_factory=Counter)
    """How often each replica was started again."""

    @property
    def exited(self) -> list[Replica]:
        """Those that ended with no fault of ours."""
        return [r for i, r in enumerate(self.replicas) if not r.running and i not in self.down]

    @property
    def up(self) -> list[int]:
        everyone = range(len(self.urls))
        return [index for index in everyone if index not in self.down] or list(everyone)

    @property
    def uses_our_postgres(self) -> bool:
        return bool(self.postgres) and any(r.links["DATABASE_URL"].used for r in self.replicas)

    @property
    def uses_links(self) -> bool:
        return any(link.used for replica in self.replicas for link in replica.links.values())

    def other_than(self, index: int) -> int:
        return (index + 1) % len(self.urls)

    async def owner_of(self, port: int) -> int | None:
        """The replica at the client's end of a connection."""
        replica = await asyncio.to_thread(self.replicas.owner_of, port)
        checked = self.replicas[: len(self.urls)]
        return checked.index(replica) if replica in checked else None

    def entry(self, lane: int | str, text: str) -> Moment:
        lane = lane if isinstance(lane, str) else f"replica {lane + 1}"
        at_ms = round((time.monotonic() - self.started) * 1000)
        return {"lane": lane, "at_ms": at_ms, "text": text}

    async def inject(self, index: int, name: str, fault: Fault) -> None:
        self.down.add(index)
        self._note(index, name)
        await fault(self.replicas[index])

    async def restart_postgres(self, *, crash: bool = False) -> None:
        assert self.postgres
        self._note("postgres", "crashes" if crash else "restarts")
        await asyncio.to_thread(self.postgres.restart, crash=crash)

    async def restart_all(self) -> None:
        for index in range(len(self.urls)):
            await self.inject(index, "SIGKILL", Replica.kill)
        await self.restore()

    async def restore(self) -> None:
        """Do what an operator would: mend the links, and start whatever is not running."""
        each = (self._restore(index, replica) for index, replica in enumerate(self.replicas))
        for restored in await finish_all(each):
            restored.result()

    async def _restore(self, index: int, replica: Replica) -> None:
        for link in replica.links.values():
            await link.restore()
        if not replica.running:
            if index not in self.down:
                self.notice(f"{replica.name} exited by itself, and was started again")
            self.starts[index] += 1
            try:
                await replica.restart()
            except CannotRunError as error:
                summary = "a replica did not start again after a fault"
                raise Finding(f"{summary}: {error}").because(summary) from None
            self._note(index, "started again")
        elif index in self.down:
            await replica.resume()
            self._note(index, "back")
        self.down.discard(index)

    def _note(self, lane: int | str, text: str) -> None:
        self.timeline.append(self.entry(lane, text))
