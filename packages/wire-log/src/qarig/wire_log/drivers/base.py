"""One way to call any store, whether its methods block or are coroutines."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from qarig.wire_log.codec import Record

Factory = Callable[[Path], Any]

SCOPE, KEY = "agents", "wire.jsonl"


class StoreFailedError(Exception):
    """The store raised. Unlike our own errors, that is the store's to answer for."""

    @property
    def cause(self) -> str:
        """The method and the exception's type, without its message."""
        return str(self).partition(": ")[0]


def numbered(*numbers: int, size: int = 0) -> list[Record]:
    return [{"type": "test.entry", "n": n, "text": "x" * size, "time": 1} for n in numbers]


def _failure(method: str, error: Exception) -> StoreFailedError:
    return StoreFailedError(f"{method} raised {type(error).__name__}: {error}")


async def _outcome(name: str, function: Callable[[], Any]) -> Any:
    try:
        result = function()
        return await result if inspect.isawaitable(result) else result
    except Exception as error:
        raise _failure(name, error) from error


class StoreDriver:
    """A store on a folder, with the default scope and key filled in."""

    def __init__(self, factory: Factory, root: Path, progress: Callable[[], None]) -> None:
        """`progress` is called whenever the store has answered."""
        self._factory, self._root, self._progress = factory, root, progress
        self._store: Any = None
        self._closed = False

    async def open(self) -> Self:
        self._store = await _outcome("the factory", lambda: self._factory(self._root))
        return self

    async def append(self, records: Iterable[Any], *, scope: str = SCOPE, key: str = KEY) -> None:
        for record in records:
            await self._call("append", scope, key, record)

    async def flush(self) -> None:
        await self._call("flush")

    async def save(self, records: Iterable[Any], *, scope: str = SCOPE, key: str = KEY) -> None:
        await self.append(records, scope=scope, key=key)
        await self.flush()

    async def rewrite(self, records: list[Any]) -> None:
        await self._call("rewrite", SCOPE, KEY, records)

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await self._call("close")

    async def stream(self, *, scope: str = SCOPE, key: str = KEY) -> AsyncIterator[Record]:
        records = await self._call("read", scope, key)
        try:
            if hasattr(records, "__aiter__"):
                async for record in records:
                    yield record
            else:
                for record in records:
                    yield record
        except Exception as error:
            raise _failure("read", error) from error

    async def read(self, *, scope: str = SCOPE, key: str = KEY) -> list[Record]:
        return [record async for record in self.stream(scope=scope, key=key)]

    async def save_side_by_side(self, shares: list[list[Record]]) -> None:
        """A writer for each share flushes after every record: tasks if async, else threads."""

        async def writer(records: list[Record]) -> None:
            for record in records:
                await self.save([record])

        if inspect.iscoroutinefunction(self._store.flush):
            await asyncio.gather(*map(writer, shares))
            return
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(lambda records: asyncio.run(writer(records)), shares))

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, kind: object, *_: object) -> None:
        try:
            await self.close()
        except StoreFailedError:
            if kind is None:
                raise

    async def _call(self, method: str, *arguments: object) -> Any:
        try:
            return await _outcome(method, lambda: getattr(self._store, method)(*arguments))
        finally:
            self._progress()
