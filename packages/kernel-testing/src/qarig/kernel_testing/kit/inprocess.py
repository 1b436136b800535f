"""Starts a kernel in the test's own process, away from the user's environment and logs."""

import contextlib
import inspect
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest import mock

from qarig.kernel_testing.kit.client import KernelClient
from qarig.kernel_testing.kit.config import OFFICIAL_MARKETPLACE_URL, refuse_real_marketplace
from qarig.kernel_testing.kit.serving import Asgi, serve

# What Python, pytest and qarig themselves need while the kernel runs.
_KEPT = re.compile(r"PATH|HOME|TMPDIR|LANG|(?:QA|QARIG|PYTEST|COV|COVERAGE)_\w+")

_sink: ContextVar[Callable[[logging.LogRecord], object] | None] = ContextVar("sink", default=None)


class _Isolation:
    """The environment and `logging` belong to the process, so kernels side by side share this."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def held(self, env: Mapping[str, str]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._begin()
            self._users += 1
            os.environ.update(env)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def _begin(self) -> None:
        call_handlers = logging.Logger.callHandlers

        def divert(logger: logging.Logger, record: logging.LogRecord) -> None:
            if sink := _sink.get():
                sink(record)
            else:
                call_handlers(logger, record)

        kept = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
        self._undo.enter_context(mock.patch.dict(os.environ, kept, clear=True))
        self._undo.enter_context(mock.patch.object(logging.Logger, "callHandlers", divert))


_ISOLATION = _Isolation()


@dataclass(frozen=True)
class RunningKernel:
    """An app that `start_kernel` serves in this process."""

    url: str
    app: Any
    config: Mapping[str, Any] = field(repr=False)
    logs: list[logging.LogRecord] = field(repr=False)
    """What the kernel has logged, if it was started with `logs="capture"`."""

    def client(self, **options: Any) -> KernelClient:
        """A new client, with an empty cookie jar. `options` are those of `KernelClient`."""
        return KernelClient(self.url, **options)


@contextlib.asynccontextmanager
async def start_kernel(
    factory: Callable[[Any], Asgi | Awaitable[Asgi]],
    config: Mapping[str, Any],
    *,
    env: Mapping[str, str] | None = None,
    logs: Literal["discard", "capture"] = "discard",
    allow_marketplace: bool = False,
    marketplace_url: str = OFFICIAL_MARKETPLACE_URL,
    timeout: float = 60.0,
) -> AsyncIterator[RunningKernel]:
    """Serve `factory(config)`, an ASGI app, with its lifespan on a loopback port.

    Meanwhile `os.environ` holds only `env` and what the test run needs. `marketplace_url` is the
    default URL of your kernel's marketplace, which the config must not reach.
    """
    if not allow_marketplace:
        refuse_real_marketplace(config, marketplace_url)
    records: list[logging.LogRecord] = []
    sink = records.append if logs == "capture" else lambda _: None

    async def diverted(scope: Any, receive: Any, send: Any) -> None:
        _sink.set(sink)
        await app(scope, receive, send)

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_ISOLATION.held(env or {}))
        outside = _sink.set(sink)
        try:
            built = factory(config)
            app: Asgi = await built if inspect.isawaitable(built) else built
            port = (config.get("http") or {}).get("port", 0)
            url = await stack.enter_async_context(serve(diverted, port=port, timeout=timeout))
        finally:
            _sink.reset(outside)
        yield RunningKernel(url, app, config, records)
