"""The contract of a bus."""

import asyncio
from contextvars import ContextVar
from dataclasses import replace

from qarig.core import Checks, Finding, WaitTimeoutError, excerpt, wait_for
from qarig.tool_offload.buses.bus import Bus, Json
from qarig.tool_offload.harness import new_conversation
from qarig.tool_offload.model import Entry, TaskInfo

checks = Checks[Bus]()
TIMEOUT = ContextVar("timeout", default=10.0)
"""The user's `timeout`. A check is given only the bus, which has no place for it."""


def _same(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Finding(f"{what}: got {excerpt(got)}, not {excerpt(wanted)}").because(what)


def _task() -> TaskInfo:
    conversation = new_conversation()
    return TaskInfo(f"task-{conversation.session_id}", conversation, "tool", "call-1")


@checks.must("bus.queue")
async def queue(bus: Bus) -> None:
    """Hints must come out whole, in order and once, and only from their own inbox."""
    name, payloads = new_conversation().inbox, [{"n": n, "text": "é'\"\0"} for n in range(5)]
    await bus.push([Entry(name, str(9 - n), payload) for n, payload in enumerate(payloads)])
    _same("another queue", await bus.peek(name + "x"), [])
    _same("peek", await bus.peek(name), payloads)
    _same("taking one", await bus.take(name, "9"), payloads[:1])
    takers = await asyncio.gather(*(bus.take(name) for _ in range(4)))
    _same("four takers", [payload for taken in takers for payload in taken], payloads[1:])


@checks.must("bus.merge")
async def merge(bus: Bus) -> None:
    """Wakeups merge by their id while one waits, and only then."""
    entry = Entry(new_conversation().inbox, "same", {})
    await asyncio.gather(bus.push([entry]), bus.push([entry, entry]))
    _same("one id three times", await bus.take(entry.queue), [{}])
    await bus.push([entry])
    _same("the id again, after it was taken", await bus.take(entry.queue), [{}])


@checks.must("bus.publish")
async def publish(bus: Bus) -> None:
    """A stop reaches the task's replica through a channel, and a closed one hears no more."""
    channel = new_conversation().session_id
    early: list[Json] = []
    heard: list[Json] = []
    try:
        with bus.subscribe(channel, heard.append):
            with bus.subscribe(channel, early.append):
                await bus.publish(channel + "x", {"n": 0})
                await bus.publish(channel, {"n": 1})
                await wait_for(lambda: bool(heard and early), timeout=TIMEOUT.get())
            await bus.publish(channel, {"n": 2})
            await wait_for(lambda: len(heard) > 1, timeout=TIMEOUT.get())
    except WaitTimeoutError:
        raise Finding("a message did not reach every subscriber") from None
    _same("the subscribers", (early, heard), ([{"n": 1}], [{"n": 1}, {"n": 2}]))


@checks.must("bus.settle")
async def settle(bus: Bus) -> None:
    """Of all who race to end a task exactly one may win, or its result is delivered twice."""
    await bus.register(task := _task(), 60)
    inbox = task.conversation.inbox
    wins = await asyncio.gather(
        *(bus.settle(task.id, [Entry(inbox, str(n), {"n": n})]) for n in range(4))
    )
    _same("winners", sum(wins), 1)
    _same("the inbox", await bus.take(inbox), [{"n": wins.index(True)}])
    _same("the registry", await bus.tasks(task.conversation), [])


@checks.must("bus.leases")
async def leases(bus: Bus) -> None:
    """A dead process's tasks must expire, and a live one's must not."""
    dead, live, gone = _task(), _task(), _task()
    await bus.register(live, 0.001)
    later = replace(live, progress="half")
    _same("renewed", await bus.renew([later, gone], 60), {live.id})
    _same("the renewed task", await bus.tasks(live.conversation), [later])
    await bus.register(dead, 0.001)

    async def expired() -> set[str] | None:
        ids = {task.id for task in await bus.expired()} & {dead.id, live.id}
        return ids if dead.id in ids else None

    try:
        _same("expired", await wait_for(expired, timeout=TIMEOUT.get()), {dead.id})
    except WaitTimeoutError:
        raise Finding("a task that is not renewed never expires") from None
