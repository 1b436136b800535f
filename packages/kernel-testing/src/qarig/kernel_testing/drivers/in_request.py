"""What drivers share whose runs live inside a request: each is read in the background."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from qarig.core import SSETooLargeError, wait_for
from qarig.core.waiting import cancel_all
from qarig.kernel_testing.drivers.base import IDLE_LIMIT, Driver, DriverContext, Item, Posted
from qarig.kernel_testing.drivers.options import Headers
from qarig.kernel_testing.drivers.streams import Json, State, StreamReader
from qarig.kernel_testing.kit.client import Trace, exchange, read_events


@dataclass(eq=False)
class RunRequest:
    """One request that starts a run, or that goes on with it after a decision."""

    user: Headers
    reader: StreamReader
    text: str | None = None
    """The user's message. A decision has none."""
    run: str = field(default_factory=lambda: str(uuid.uuid4()))
    items: list[Item] = field(default_factory=list)
    """What the stream has given so far."""
    end: list[Item] = field(default_factory=list)
    """Once the request is over: a `terminal`, or each `waiting`."""
    trace: Trace = field(default_factory=lambda: Trace(0))
    task: asyncio.Task[None] | None = None

    def finish(self, otherwise: State, why: str = "") -> None:
        """`otherwise` counts if the server has not said how the run ended."""
        state = self.reader.state or otherwise
        waiting = [Item("waiting", run=self.run, id=id) for id in self.reader.approvals]
        text = self.reader.error if self.reader.state else why
        ended = Item("terminal", text, run=self.run, state=state)
        self.end = waiting if waiting and state == "finished" else [ended]
        self.items += self.end


@dataclass
class Chat:
    id: str
    requests: list[RunRequest] = field(default_factory=list)

    def requests_of(self, user: Headers) -> list[RunRequest]:
        return [request for request in self.requests if request.user == user]


class InRequestDriver(Driver):
    """To watch is to read one's own request, and to cancel is to hang up."""

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self.sent: list[RunRequest] = []

    async def anonymous(self, at: str) -> Headers:
        return {}

    async def watch(
        self, at: str, user: Headers, conversation: Chat, after: str | None
    ) -> AsyncIterator[Item]:
        told: dict[RunRequest, int] = {}

        def behind() -> RunRequest | None:
            requests = conversation.requests_of(user)
            return next((one for one in requests if told.get(one, 0) < len(one.items)), None)

        yield Item("other")
        while True:
            request = await wait_for(behind, timeout=IDLE_LIMIT)
            items, told[request] = request.items[told.get(request, 0) :], len(request.items)
            for item in items:
                yield item

    async def cancel(self, at: str, user: Headers, conversation: Chat, run: str | None) -> None:
        await _hang_up(one for one in conversation.requests_of(user) if run in (None, one.run))

    async def aclose(self) -> None:
        await _hang_up(iter(self.sent))

    async def start(self, chat: Chat, request: RunRequest, url: str, body: Json) -> Posted:
        """Returns once the stream is open. A request that is refused is left out of the chat."""
        opened: asyncio.Future[Posted] = asyncio.get_running_loop().create_future()
        chat.requests.append(request)
        self.sent.append(request)
        request.task = asyncio.create_task(
            self._read(request, opened, url, {**body, **self.context.options.body})
        )
        either: list[asyncio.Future[Any]] = [opened, request.task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if opened.done() and opened.result() == "accepted":
            return "accepted"
        await asyncio.wait([request.task])
        if request.task.cancelled():
            return "accepted"
        request.task.result()
        posted = opened.result() if opened.done() else "failed"
        if posted != "failed":
            chat.requests.remove(request)
        return posted

    async def _read(
        self, request: RunRequest, opened: asyncio.Future[Posted], url: str, body: Json
    ) -> None:
        headers = {**request.user, "accept": "text/event-stream"}
        try:
            async with exchange("POST", url, headers=headers, json=body, timeout=None) as response:
                request.trace.request = response.request
                if not response.is_success:
                    opened.set_result(self.posted(response))
                    self.context.observe((await response.aread()).decode("utf-8", "replace"))
                    return request.finish("failed", f"status {response.status_code}")
                opened.set_result("accepted")
                async for event in read_events(response, self.context.observe):
                    items = request.reader.feed(event.data)
                    request.items += [replace(item, run=request.run) for item in items]
            request.reader.close()
        except (httpx.HTTPError, SSETooLargeError) as error:
            return request.finish("failed", f"the request broke: {error!r}")
        except asyncio.CancelledError:
            request.finish("aborted", "the client hung up")
            raise
        return request.finish("failed", "the stream ended before the run did")


async def _hang_up(requests: Iterator[RunRequest]) -> None:
    await cancel_all(*(request.task for request in requests if request.task))
