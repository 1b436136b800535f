"""An event loop in a thread of its own, on which sync code runs the async helpers."""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="qarig-kernel-testing", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_loop.cache_clear)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, so that the work cleans up


@contextlib.contextmanager
def entered(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    value = run_blocking(context.__aenter__())
    try:
        yield value
    finally:
        run_blocking(context.__aexit__(None, None, None))
