# /// script
# dependencies = ["llmock>=0.2.2"]
# ///
"""The fake model's CPU per streamed request against llmock, its open streams and its memory."""

import asyncio
import json
import resource
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
import psutil
from scoreboard import finish, score

from qarig.core import Child, free_port
from qarig.core.processes.ports import is_listening

CONNECTIONS = 8
END = b"0\r\n\r\n"


def request(text: str) -> bytes:
    body = json.dumps(
        {"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": text}]}
    )
    head = "POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\nauthorization: Bearer key\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    return (head + body).encode()


@asynccontextmanager
async def serving(*command: str) -> AsyncIterator[tuple[int, psutil.Process]]:
    port = free_port()
    async with Child([*command, "--host", "127.0.0.1", "--port", str(port)]) as child:
        await child.wait_ready(lambda: is_listening(port))
        yield port, psutil.Process(child.pid)


async def load(port: int, count: int, text: str = "Hello there") -> bytes:
    """Send so many requests over kept-alive connections, and return one response."""

    async def client() -> bytes:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(count // CONNECTIONS):
            writer.write(sent)
            response = await reader.readuntil(b"\r\n" + END)
            assert b"[DONE]" in response
        writer.close()
        return response

    sent = request(text)
    return (await asyncio.gather(*(client() for _ in range(CONNECTIONS))))[0]


async def cpu_per_request(server: tuple[int, psutil.Process], count: int, text: str) -> float:
    before = sum(server[1].cpu_times()[:2])
    await load(server[0], count, text)
    return (sum(server[1].cpu_times()[:2]) - before) / count


async def held_streams(port: int, count: int) -> int:
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}/_qa", timeout=70) as control:
        rule = {"when": {"text": "hold"}, "reply": {"gate": "g", "after": 1}}
        await control.post("/rules", json={"rules": [rule]})
        streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(count)]
        for _, writer in streams:
            writer.write(request("hold"))
        await control.post("/gates/g/wait", json={"count": count, "timeout": 60})
        held = (await control.get("/gates/g")).json()["held"]
        await control.post("/gates/g/release")
    whole = [b"[DONE]" in await reader.readuntil(b"\r\n" + END) for reader, _ in streams]
    for _, writer in streams:
        writer.close()
    return min(held, sum(whole))


async def main() -> None:
    fake = (sys.executable, "-m", "qarig.cli", "fake")
    async with serving(*fake) as ours, serving("llmock", "serve", "--log-level", "error") as peer:
        events = (await load(peer[0], 200)).count(b"data:")
        # Ours echoes so many words that both streams have as many events.
        text = "echo:" + " ".join(["word"] * (events - 3))
        assert (await load(ours[0], 200, text)).count(b"data:") == events
        pairs = [
            (
                await cpu_per_request(peer, 800, "Hello there"),
                await cpu_per_request(ours, 12_000, text),
            )
            for _ in range(3)
        ]
    theirs, own = sorted(pairs, key=lambda pair: pair[0] / pair[1])[1]
    detail = f"{own * 1e6:.0f} and {theirs * 1e6:.0f} µs, {events} events each"
    score("llmock's CPU per streamed request over ours", theirs / own, detail, at_least=18)

    async with serving(*fake) as (port, process):
        await load(port, 10_000)
        early = process.memory_info().rss
        await load(port, 90_000)
        late = process.memory_info().rss
        detail = f"{early >> 20} and {late >> 20} MB"
        score("memory after 100,000 requests over 10,000", late / early, detail, at_most=1.05)
        score(
            "streams held at once, then finished",
            await held_streams(port, 1000),
            "of 1,000",
            at_least=1000,
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(main())
    finish()
