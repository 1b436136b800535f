"""Runs async code for sync callers, on one event loop in a thread of its own."""

import asyncio
import atexit
import functools
import os
from collections.abc import Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal

T = TypeVar("T")


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, because a fork does not inherit the thread."""
    stack = ExitStack()
    portal = stack.enter_context(start_blocking_portal())
    atexit.register(lambda: stack.close() if os.getpid() == process else None)
    return portal.call(asyncio.get_running_loop)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the work once, so that it can still clean up."""
    # Not `portal.call`: anyio would also cancel every await of the clean-up.
    future = asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()


@contextmanager
def entered(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """An async context as a sync one. It does not see the exceptions of the block."""
    value = run_blocking(context.__aenter__())
    try:
        yield value
    finally:
        run_blocking(context.__aexit__(None, None, None))
