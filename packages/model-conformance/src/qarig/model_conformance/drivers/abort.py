"""Ends a stream of events when its request is aborted."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from qarig.core.waiting import cancel_all
from qarig.model_conformance.contract import Event, ProviderError


async def until_aborted(
    events: AsyncGenerator[Event, None], abort: asyncio.Event | None
) -> AsyncIterator[Event]:
    """The events come from a task of their own, so that cancelling it drops the connection."""
    abort = abort or asyncio.Event()
    queue: asyncio.Queue[Event | Exception | None] = asyncio.Queue(1)

    async def produce() -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    await queue.put(event)
            await queue.put(None)
        except Exception as error:
            await queue.put(error)

    aborted = asyncio.ensure_future(abort.wait())
    tasks: set[asyncio.Future[Any]] = {aborted}
    try:
        if not abort.is_set():
            tasks.add(asyncio.ensure_future(produce()))
        while not abort.is_set():
            tasks.add(taking := asyncio.ensure_future(queue.get()))
            await asyncio.wait([aborted, taking], return_when=asyncio.FIRST_COMPLETED)
            if abort.is_set():
                break
            tasks.remove(taking)
            if isinstance(item := taking.result(), Exception):
                raise item
            if item is None:
                return
            yield item
        raise ProviderError("aborted", "the request was aborted")
    finally:
        await cancel_all(*tasks)
