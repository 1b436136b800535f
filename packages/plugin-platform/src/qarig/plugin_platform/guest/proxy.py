"""The plugin's view of its host."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from qarig.plugin_platform.guest.loading import snake_case
from qarig.plugin_platform.ipc import Channel, EncodingError, encode
from qarig.plugin_platform.sdk import HostError, Options, Runtime

REQUEST: ContextVar[tuple[str, str | None]] = ContextVar("request", default=("", None))
"""The scope and correlation id of the call. Tasks that a handler starts inherit them."""


def normalize_error(error: object) -> str:
    try:
        text = " ".join(str(error).split())
    except Exception:
        text = ""
    return text.encode("utf-8", "backslashreplace").decode() or type(error).__name__


class _Table(dict[str, Any]):
    """`manifest["minApiSdkVersion"]`, also as `manifest.min_api_sdk_version`."""

    def __getattr__(self, name: str) -> Any:
        for key, value in self.items():
            if name in (key, snake_case(key)):
                return _Table(value) if type(value) is dict else value
        raise AttributeError(name)


class _Snapshot(dict[str, Any]):
    """Tells the host of a look for an undeclared key, which would otherwise just seem unset."""

    missed: Callable[[object], None] | None = None

    def __missing__(self, key: str) -> Any:
        self.get(key)
        raise KeyError(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        if self.missed and key not in self:
            self.missed(key)
        return super().get(key, default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Host:
    def __init__(self, ask: Callable[..., Awaitable[Any]]) -> None:
        self._ask = ask

    @property
    def correlation_id(self) -> str | None:
        return REQUEST.get()[1]

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *args, **kwargs: self._ask(snake_case(method), args, kwargs)


class Proxy:
    """Sends host calls, and hands each answer to whoever waits for it."""

    def __init__(self, channel: Channel) -> None:
        self.time: float | None = None
        """The time of a clock that a test moves, as of the last message."""
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}

    def options(self, start: dict[str, Any]) -> Options:
        quiet = set(start["configKeys"])

        def missed(key: object) -> None:
            if key not in quiet:
                quiet.add(key)
                frame = encode(["missed", REQUEST.get()[0], normalize_error(key)])
                self._loop.call_soon_threadsafe(self._channel.send, frame)

        snapshot = _Snapshot(start["config"])
        snapshot.missed = missed
        descriptor = _Table(start["descriptor"])
        runtime = Runtime(snapshot, start["installationId"], descriptor)
        return Options(descriptor.manifest, self.host, runtime, normalize_error, self._now)

    @property
    def host(self) -> _Host:
        return _Host(self._ask)

    def answer(self, number: int, answer: dict[str, Any]) -> None:
        if (future := self._waiting.get(number)) and not future.done():
            future.set_result(answer)

    def _now(self) -> datetime:
        return datetime.now(UTC) if self.time is None else datetime.fromtimestamp(self.time, UTC)

    async def _ask(self, method: str, args: object, kwargs: object) -> Any:
        if asyncio.get_running_loop() is not self._loop:
            # A sync handler may run a loop of its own on its thread.
            work = asyncio.run_coroutine_threadsafe(self._ask(method, args, kwargs), self._loop)
            return await asyncio.wrap_future(work)
        number = next(self._ids)
        try:
            self._channel.send(encode(["host", number, *REQUEST.get(), method, args, kwargs]))
        except EncodingError as error:
            raise HostError(f"{method}: cannot send: {error}", code="bad_arguments") from None
        future = self._waiting[number] = self._loop.create_future()
        try:
            answer = await future
        except asyncio.CancelledError:
            self._channel.send(encode(["drop", number]))
            raise
        finally:
            del self._waiting[number]
        if not answer["ok"]:
            raise HostError(answer["message"], code=answer["code"], status=answer.get("status"))
        return answer["value"]
