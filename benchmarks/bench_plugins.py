"""A call to a worker beside a bare socket pair and a process pool, and discovery as it grows.

Every caller is asyncio code, as a host is. The bare peer's far end is a blocking echo loop.
"""

import asyncio
import contextlib
import multiprocessing
import socket
import struct
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import orjson
from scoreboard import alternating, finish, score, seconds

from qarig.core import Child, temp_folder
from qarig.plugin_platform import Worker, discover

Caller = Callable[[], Awaitable[object]]

INPUT = {"text": "hello"}
IN_FLIGHT = 64
ENTRY = """
class Plugin:
    def health(self): return True
    async def nothing(self, input): return input
def create_plugin(options): return Plugin()
"""
ECHO = """
import orjson, socket, struct, sys
sock = socket.socket(fileno=int(sys.argv[1]))
stream = sock.makefile("rb")
while header := stream.read(4):
    body = orjson.dumps(orjson.loads(stream.read(struct.unpack("!I", header)[0])))
    sock.sendall(struct.pack("!I", len(body)) + body)
"""


def write_package(folder: Path) -> Path:
    manifest = {
        "key": folder.name,
        "version": "1.0.0",
        "entry": "main.py",
        "runtime": {"timeoutMs": 30_000, "memoryMb": 128, "maxConcurrency": IN_FLIGHT},
        "operations": [{"key": "bench.nothing", "handlerName": "nothing", "timeoutMs": 30_000}],
    }
    folder.mkdir(parents=True)
    (folder / "plugin.json").write_bytes(orjson.dumps(manifest))
    (folder / "main.py").write_text(ENTRY)
    return folder


@contextlib.asynccontextmanager
async def bare_pair() -> AsyncIterator[Caller]:
    ours, theirs = socket.socketpair()
    with theirs:
        child = Child(
            [sys.executable, "-c", ECHO, str(theirs.fileno())], pass_fds=[theirs.fileno()]
        )
    reader, writer = await asyncio.open_connection(sock=ours)

    async def call() -> object:
        body = orjson.dumps(INPUT)
        writer.write(struct.pack("!I", len(body)) + body)
        (size,) = struct.unpack("!I", await reader.readexactly(4))
        return orjson.loads(await reader.readexactly(size))

    with child, contextlib.closing(writer):
        yield call


async def microseconds(call: Caller, *, callers: int, each: int) -> float:
    async def repeat() -> None:
        for _ in range(each):
            assert await call() == INPUT

    started = time.perf_counter()
    await asyncio.gather(*(repeat() for _ in range(callers)))
    return (time.perf_counter() - started) / (callers * each) * 1e6


async def compare(*calls: Caller, callers: int, each: int) -> list[float]:
    rounds = [[await microseconds(c, callers=callers, each=each) for c in calls] for _ in range(15)]
    return [median(column) for column in zip(*rounds, strict=True)]


async def calls(folder: Path) -> None:
    loop, context = asyncio.get_running_loop(), multiprocessing.get_context("spawn")
    async with Worker(write_package(folder / "bench")) as worker, bare_pair() as bare:

        def ours() -> Awaitable[object]:
            return worker.call("bench.nothing", INPUT)

        mine, peer = await compare(ours, bare, callers=1, each=1000)
        score(
            "no-op call / bare socket pair", mine / peer, f"{mine:.0f} and {peer:.0f} µs", at_most=2
        )
        with ProcessPoolExecutor(1, context) as pool:

            def pooled() -> Awaitable[object]:
                return loop.run_in_executor(pool, dict, INPUT)

            mine, peer = await compare(ours, pooled, callers=IN_FLIGHT, each=40)
        detail = f"{1e6 / mine:.0f} and {1e6 / peer:.0f} calls/s"
        score("throughput, 64 in flight / ProcessPoolExecutor", peer / mine, detail, at_least=5)


def discovery(folder: Path) -> None:
    def per_package(count: int) -> Callable[[], float]:
        root = folder / str(count)
        for index in range(count):
            write_package(root / f"plugin-{index}")
        assert len(discover(root).descriptors) == count
        return lambda: seconds(lambda: discover(root)) / count * 1e6

    few, many = alternating(per_package(100), per_package(1000), rounds=7)
    detail = f"{many:.0f} and {few:.0f} µs"
    score("discovery per package, of 1,000 / of 100", many / few, detail, at_most=1.3)


if __name__ == "__main__":
    with temp_folder("bench") as scratch:
        asyncio.run(calls(scratch))
        discovery(scratch)
    finish()
