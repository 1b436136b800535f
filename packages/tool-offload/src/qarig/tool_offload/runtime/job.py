"""One call of a tool, from its start to its outcome."""

import asyncio
import types
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from qarig.core import current_sanitizer
from qarig.tool_offload.model import Tool, WithMedia
from qarig.tool_offload.runtime import agent_messages
from qarig.tool_offload.runtime.clock import Clock
from qarig.tool_offload.runtime.execution import STREAMED, is_async, run_in_thread, run_on_loop

_KEPT_OBJECTS = 1000
_MOST_MEDIA = 32 << 20


class Job:
    __slots__ = (
        "_dropped",
        "_limit",
        "_objects",
        "_room",
        "chunks",
        "clock",
        "latest",
        "news",
        "started",
        "task",
        "tool",
        "waiting",
    )

    def __init__(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        locks: Sequence[asyncio.Lock],
        blocking: bool,
        clock: Clock | None,
    ) -> None:
        loop = asyncio.get_running_loop()
        self.tool, self.waiting = tool, bool(locks)
        self.clock: Clock = clock or loop
        self.started = self.clock.time()
        self.chunks: list[Any] | deque[Any] = []
        self.latest: Any = None
        self.news: asyncio.Future[None] | None = None
        self._room: int | None = None
        self._limit = self._dropped = 0
        self._objects = False
        self.task = loop.create_task(self._run(arguments, locks, blocking))

    def notify(self, *_: object) -> None:
        """Wake whoever waits for a chunk, the end or a timer."""
        if self.news and not self.news.done():
            self.news.set_result(None)

    @types.coroutine
    def ends_at_once(self) -> Generator[None, None, bool]:
        """Give the tool its first step. Most end in it, and then need no timer."""
        try:
            yield  # one turn of the event loop, at less cost than `sleep(0)`
        except BaseException:
            self.discard()
            raise
        return self.task.done()

    def limit(self, characters: int) -> None:
        """From now on, keep only as many chunks as a late result can show."""
        self._limit = characters
        self._room = characters - sum(len(c) for c in self.chunks if isinstance(c, str))
        if self._objects:
            self.chunks = deque(self.chunks, _KEPT_OBJECTS)

    def discard(self) -> None:
        if self.task.cancel():
            self.task.add_done_callback(_ignore_outcome)
        else:
            _ignore_outcome(self.task)

    @property
    def progress(self) -> str:
        if self.latest is None:
            return ""
        try:
            text = self.latest if isinstance(self.latest, str) else self.tool.render([self.latest])
        except Exception as error:
            text = current_sanitizer().redact_message(str(error))
        return agent_messages.inert(text[-agent_messages.LONGEST_PROGRESS :])

    def ending(self) -> str:
        """How the finished tool's notification ends."""
        limit = self._limit
        try:
            result = self.tool.render(self.task.result())
        except (Exception, asyncio.CancelledError) as error:
            problem = current_sanitizer().redact_message(f"{type(error).__name__}: {error}")
            return f"has failed.\n\n{agent_messages.shortened(problem, limit)}"
        text, media = (
            agent_messages.shortened(result, limit, self._dropped),
            getattr(result, "media", ()),
        )
        if sum(len(block["source"].get("data", "")) for block in media) > _MOST_MEDIA:
            text, media = f"{text}\n[cut: its files are larger than {_MOST_MEDIA >> 20} MiB]", ()
        if not (text or media):
            return "has completed with no output."
        return WithMedia(f"has completed.\n\nResult:\n\n{text}", media)

    def _emit(self, chunk: Any) -> None:
        self.latest = chunk
        self._objects = self._objects or not isinstance(chunk, str)
        if self._room is None:
            self.chunks.append(chunk)
            if self.news:
                self.notify()
        elif not isinstance(chunk, str):
            if isinstance(self.chunks, list):
                self.chunks = deque(self.chunks, _KEPT_OBJECTS)
            self.chunks.append(chunk)
        elif self._room > 0:
            self._room -= len(chunk)
            self.chunks.append(chunk)
        else:
            self._dropped += len(chunk)

    async def _run(
        self, arguments: Mapping[str, Any], locks: Sequence[asyncio.Lock], blocking: bool
    ) -> Any:
        release = await _acquire(locks) if locks else _hold_nothing
        self.waiting = False
        try:
            if blocking or not is_async(self.tool.function):
                result = await run_in_thread(self.tool, arguments, self._emit, release)
            else:
                try:
                    result = await run_on_loop(self.tool, arguments, self._emit)
                finally:
                    release()
        except SystemExit as error:
            # In a task it would end the whole event loop.
            raise RuntimeError(f"the tool called exit({error.code})") from error
        if result is not STREAMED:
            return result
        return list(self.chunks) if self._objects else "".join(self.chunks)


def _ignore_outcome(task: "asyncio.Task[Any]") -> None:
    """Or asyncio would log its error as never retrieved."""
    if not task.cancelled():
        task.exception()


def _hold_nothing() -> None:
    """What a tool without locks has to give back."""


async def _acquire(locks: Sequence[asyncio.Lock]) -> Callable[[], None]:
    """Take the locks in order, and return the function that gives them back."""
    held: list[asyncio.Lock] = []

    def release() -> None:
        for lock in held:
            lock.release()

    try:
        for lock in locks:
            await lock.acquire()
            held.append(lock)
    except BaseException:
        release()
        raise
    return release
