"""The one app that the journey and all sessions use, and who may use it at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from qarig.core.processes.ports import is_listening
from qarig.student_loop.browser.proxy import address_of
from qarig.student_loop.harness.launch import BrowserEnvironment, RunningApp


class SharedApp:
    """A started app is started anew once a check has killed it, or may have left it broken."""

    def __init__(self, environment: BrowserEnvironment) -> None:
        self._environment = environment
        self._stack = contextlib.AsyncExitStack()
        self._app: RunningApp | None = None
        self._users = 0
        self._entering = asyncio.Lock()
        self._vacant = asyncio.Event()
        self._vacant.set()
        self.is_spoiled = False

    async def aclose(self) -> None:
        await self._stack.aclose()

    async def is_up(self) -> bool:
        address = self._app and address_of(self._app.url)
        return bool(address and await is_listening(address[1], host=address[0]))

    @contextlib.asynccontextmanager
    async def use(self, *, alone: bool = True) -> AsyncIterator[RunningApp]:
        async with contextlib.AsyncExitStack() as entrance:
            await entrance.enter_async_context(self._entering)
            stale = self.is_spoiled or not await self.is_up()
            if alone or stale:
                await self._vacant.wait()
            if stale or self._app is None:
                await self._stack.aclose()
                self._app = await self._stack.enter_async_context(self._environment.app())
                self.is_spoiled = False
            self._users += 1
            self._vacant.clear()
            try:
                if not alone:
                    await entrance.aclose()
                yield self._app
            finally:
                self._users -= 1
                if not self._users:
                    self._vacant.set()
