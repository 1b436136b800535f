"""The same helpers for tests without an event loop: leave out `await` and `async`."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

from qarig.core.blocking import entered, run_blocking
from qarig.kernel_testing.kit import chat_platform, client, inprocess, rows, steps
from qarig.kernel_testing.replicas import group, link
from qarig.kernel_testing.stores import databases, truncate

__all__ = [
    "KernelClient",
    "card_recorded",
    "create_agent",
    "create_conversation",
    "create_local_account",
    "create_org",
    "events_of",
    "fake_chat_platform",
    "join_org",
    "login",
    "open_databases",
    "post_message",
    "start_kernel",
    "start_replicas",
    "truncate_tables",
    "wait_for_event",
    "wait_for_terminal",
]

_WITH_ASYNC_METHODS = (
    chat_platform.ChatPlatform,
    client.KernelClient,
    databases.Databases,
    group.Replica,
    group.Replicas,
    inprocess.RunningKernel,
    link.Link,
)


class _Blocking:
    """One of our async objects, with methods that block."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._inner, name)
        if name == "links":
            return {store: _Blocking(one) for store, one in value.items()}
        return _blocking(value) if inspect.ismethod(value) else value

    def __getitem__(self, index: int) -> Any:
        return _Blocking(self._inner[index])

    def __len__(self) -> int:
        return len(self._inner)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self._inner is _unwrapped(other)

    def __hash__(self) -> int:
        return id(self._inner)


def _unwrapped(value: object) -> object:
    return value._inner if isinstance(value, _Blocking) else value


@contextlib.contextmanager
def _context(context: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    with entered(context) as value:
        yield _made_sync(value)


def _items(source: AsyncIterator[Any]) -> Iterator[Any]:
    async def following() -> Any:
        return await anext(source, None)

    return iter(lambda: run_blocking(following()), None)


def _made_sync(value: Any) -> Any:
    if inspect.iscoroutine(value):
        value = run_blocking(value)
    if isinstance(value, AbstractAsyncContextManager):
        return _context(value)
    if isinstance(value, AsyncIterator):
        return _items(value)
    return _Blocking(value) if isinstance(value, _WITH_ASYNC_METHODS) else value


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        named = {name: _unwrapped(value) for name, value in kwargs.items()}
        return _made_sync(function(*map(_unwrapped, args), **named))

    return call


KernelClient = _blocking(client.KernelClient)
card_recorded = _blocking(rows.card_recorded)
create_agent = _blocking(steps.create_agent)
create_conversation = _blocking(steps.create_conversation)
create_local_account = _blocking(rows.create_local_account)
create_org = _blocking(steps.create_org)
events_of = _blocking(rows.events_of)
fake_chat_platform = _blocking(chat_platform.fake_chat_platform)
join_org = _blocking(steps.join_org)
login = _blocking(steps.login)
open_databases = _blocking(databases.open_databases)
post_message = _blocking(steps.post_message)
start_kernel = _blocking(inprocess.start_kernel)
start_replicas = _blocking(group.start_replicas)
truncate_tables = _blocking(truncate.truncate_tables)
wait_for_event = _blocking(rows.wait_for_event)
wait_for_terminal = _blocking(rows.wait_for_terminal)
