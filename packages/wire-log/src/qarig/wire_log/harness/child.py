"""Scenarios that need a process of their own: they limit it, watch its system calls or die in it.

Each prints one line of JSON as its answer.
"""

import asyncio
import fcntl
import json
import os
import resource
import signal
import stat
import sys
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from qarig.core.references import load
from qarig.wire_log.drivers.base import KEY, SCOPE, StoreDriver, StoreFailedError, numbered

ANSWER = "qarig-answer "
ANSWERED = " qarig-answered"
READY = "qarig-ready"
LARGE, MUCH = 32 << 10, 32 << 20
WRITERS, FLUSHES = 16, 48
SECOND_WRITER = 1000
"""The second writer's first record number."""

Answer = dict[str, Any]


def _after_each_sync(observe: Callable[[os.stat_result], object]) -> None:
    """`observe` gets the status of the synced file. In place before the store is imported."""

    def watch(module: Any, name: str, counts: Callable[..., bool] = lambda: True) -> None:
        real = getattr(module, name)

        def watched(file: Any, *arguments: Any) -> Any:
            status = os.fstat(file if isinstance(file, int) else file.fileno())
            result = real(file, *arguments)
            if counts(*arguments) and stat.S_ISREG(status.st_mode):
                observe(status)
            return result

        setattr(module, name, watched)

    for name in {"fsync", "fdatasync"} & set(dir(os)):
        watch(os, name)
    watch(fcntl, "fcntl", lambda command, *_: command == getattr(fcntl, "F_FULLFSYNC", None))


class Scenarios:
    def __init__(self, reference: str, root: Path) -> None:
        self._reference, self._root, self._file = reference, root, root / SCOPE / KEY
        self._stores: list[StoreDriver] = []
        self._told = 0.0

    def _progress(self) -> None:
        """Output tells the parent that the store is slow, and not hung."""
        if time.monotonic() > self._told + 0.2:
            self._told = time.monotonic()
            with suppress(OSError):  # a scenario may have limited the size of files
                os.write(1, b"\n")

    async def _open(self) -> StoreDriver:
        # Kept, because a store that is collected may write what its flush did not.
        self._stores.append(store := StoreDriver(load(self._reference), self._root, self._progress))
        return await store.open()

    async def flush_and_wait(self) -> Answer:
        await (await self._open()).save(numbered(1, 2))
        return {}

    async def watch_syncs(self) -> Answer:
        synced: list[os.stat_result] = []
        flags: list[int] = []
        _after_each_sync(synced.append)

        def on_open(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and str(arguments[0]).endswith(KEY):
                flags.append(arguments[2])

        sys.addaudithook(on_open)
        await (await self._open()).save(numbered(1))
        log = self._file.stat()
        return {
            "opened": bool(flags),
            "synchronous": any(flag & os.O_DSYNC for flag in flags),
            "synced": max((s.st_size for s in synced if os.path.samestat(s, log)), default=0),
            "size": log.st_size,
        }

    async def count_syncs(self) -> Answer:
        synced: list[os.stat_result] = []
        _after_each_sync(synced.append)
        # A slow disk, so that the other writers are sure to arrive during an fsync.
        _after_each_sync(lambda _: time.sleep(0.03))
        each = numbered(*range(FLUSHES // WRITERS))
        await (await self._open()).save_side_by_side([each] * WRITERS)
        return {"syncs": len(synced)}

    async def fill_disk(self) -> Answer:
        """A limit on file size gives a real short write and then a real error, in any language."""
        store, raised = await self._open(), False
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (self._file.stat().st_size + 1000, usual[1]))
        untaken = numbered(1, size=LARGE)
        try:
            await store.append(untaken)
            untaken = []
            await store.flush()
        except StoreFailedError:
            raised = True
        left = self._file.read_text("latin-1")
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        await store.save([*untaken, *numbered(2)])
        return {"raised": raised, "left": left}

    async def compete(self) -> Answer:
        load(self._reference)
        print(READY, flush=True)
        saved = []
        with suppress(StoreFailedError):
            store = await self._open()
            for number in range(SECOND_WRITER, SECOND_WRITER + 40):
                await store.save(numbered(number, size=LARGE))
                saved.append(number)
            await store.close()
        return {"saved": saved}

    async def append_much(self) -> Answer:
        store = await self._open()
        tracemalloc.start()
        # A store that refuses more has a bound too.
        with suppress(StoreFailedError):
            for number in range(MUCH // LARGE):
                await store.append(numbered(number, size=LARGE))
                await asyncio.sleep(0)
        return {"peak": tracemalloc.get_traced_memory()[1]}

    async def read_much(self) -> Answer:
        async with StoreDriver(load(self._reference), self._root, self._progress) as store:
            for first in range(0, MUCH // LARGE, 128):
                await store.save(numbered(*range(first, first + 128), size=LARGE))
        store = await self._open()
        tracemalloc.start()
        count = 0
        async for _ in store.stream():
            count += 1
        return {"peak": tracemalloc.get_traced_memory()[1], "records": count}


async def _main(reference: str, scenario: str, root: str, *search_path: str) -> None:
    sys.path += [folder for folder in search_path if folder not in sys.path]
    scenarios = Scenarios(reference, Path(root))
    try:
        answer = await getattr(scenarios, scenario)()
    except StoreFailedError as error:
        answer = {"failed": str(error)}
    print(f"\n{ANSWER}{json.dumps(answer)}{ANSWERED}", flush=True)
    # The parent ends us. Until then no exit handler or finalizer may save what a flush did not.
    signal.pause()


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
