"""Runs one tool, whatever its kind, and hands over its chunks as they come."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from functools import partial
from typing import Any

from qarig.tool_offload.model import LOGGER, Tool

STREAMED = object()
"""The result of a tool that gave chunks instead."""

Emit = Callable[[Any], object]
_BLOCKING_SECONDS = 0.25
_ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return bool(code and code.co_flags & _ASYNC_FLAGS)


async def _finish(result: Any, emit: Emit) -> Any:
    if type(result) is not types.AsyncGeneratorType:
        result = await result if inspect.isawaitable(result) else result
        if type(result) is not types.AsyncGeneratorType:
            return result
    async for chunk in result:
        emit(chunk)
    return STREAMED


@types.coroutine
def _watched(work: Coroutine[Any, Any, Any], name: str) -> Generator[Any, Any, Any]:
    """Time each step between two awaits, which is how long the tool holds the event loop."""
    step: Callable[[Any], Any] = work.send
    value: Any = None
    warned = False
    while True:
        started = time.perf_counter()
        try:
            waiting_for = step(value)
        except StopIteration as end:
            return end.value
        finally:
            if (held := time.perf_counter() - started) > _BLOCKING_SECONDS and not warned:
                warned = True
                text = "the tool %r blocked the event loop for %.2f s; mark it as blocking"
                LOGGER.warning(text, name, held)
        try:
            step, value = work.send, (yield waiting_for)
        except BaseException as error:
            step, value = work.throw, error


class _Threaded:
    """A thread of its own for each call: a pool would make one slow tool wait for another."""

    def __init__(self, call: Callable[[], Any], emit: Emit, *, own_loop: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._call, self._own_loop = call, own_loop
        self._emit = partial(self._on_loop, emit)
        self._cancelled = False
        self._inner: asyncio.Task[Any] | None = None
        self.ended: asyncio.Future[tuple[Any, BaseException | None]] = self._loop.create_future()
        threading.Thread(
            target=contextvars.copy_context().run, args=(self._run,), daemon=True
        ).start()

    def cancel(self) -> None:
        """An async tool stops at its next await, a generator at its next chunk, and others not."""
        self._cancelled = True
        if self._inner:
            with contextlib.suppress(RuntimeError):
                self._inner.get_loop().call_soon_threadsafe(self._inner.cancel)

    def _on_loop(self, function: Callable[[Any], object], value: object) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, value)

    async def _in_own_loop(self) -> Any:
        self._inner = asyncio.current_task()
        return None if self._cancelled else await _finish(self._call(), self._emit)

    def _run(self) -> None:
        try:
            result = asyncio.run(self._in_own_loop()) if self._own_loop else self._call()
            if inspect.isgenerator(result):
                with contextlib.closing(result):
                    for chunk in result:
                        if self._cancelled:
                            break
                        self._emit(chunk)
                result = STREAMED
            self._on_loop(self.ended.set_result, (result, None))
        except BaseException as error:
            self._on_loop(self.ended.set_result, (None, error))


def run_on_loop(tool: Tool, arguments: Mapping[str, Any], emit: Emit) -> Awaitable[Any]:
    return _watched(_finish(tool.function(**arguments), emit), tool.name)


async def run_in_thread(
    tool: Tool, arguments: Mapping[str, Any], emit: Emit, when_over: Callable[[], None]
) -> Any:
    """`when_over` is called once the tool has really ended, which a cancelled thread has not."""
    thread = None
    try:
        call = partial(tool.function, **arguments)
        thread = _Threaded(call, emit, own_loop=is_async(tool.function))
        result, error = await asyncio.shield(thread.ended)
        if error:
            raise error
        return await _finish(result, emit)
    finally:
        if thread and not thread.ended.done():
            thread.cancel()
            thread.ended.add_done_callback(lambda _: when_over())
        else:
            when_over()
