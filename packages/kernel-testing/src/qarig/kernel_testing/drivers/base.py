"""What the suite asks of a driver, and the terms in which a driver answers."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import httpx
from pydantic import Field

from qarig.core import Section, Skip, SSEEvent
from qarig.kernel_testing.kit.client import StepError, exchange, read_events

Posted = Literal["accepted", "busy", "denied", "failed"]
"""`busy` and `denied` say that nothing happened. After `failed`, the message may have been kept."""
Store = Literal["postgres", "redis"]

IDLE_LIMIT = 3600.0
"""Seconds for which a watcher waits for a run to follow."""
_REFUSED = (401, 403, 404)


class Denied(Exception):
    """The server would not let this user do that."""


@dataclass(frozen=True)
class Item:
    """One entry of a history or a stream.

    `user` and `assistant` are whole messages, and a `delta` is more text of a reply under way.
    `terminal` ends a run, and `waiting` says that it waits for a person.
    """

    kind: Literal["user", "assistant", "delta", "terminal", "waiting", "other"]
    text: str = ""
    run: str | None = field(default=None, kw_only=True)
    id: str | None = field(default=None, kw_only=True)
    """What `watch` takes as `after`, to go on from here. Of a `waiting`, what is to be decided."""
    seq: int | None = field(default=None, kw_only=True)
    state: Literal["finished", "failed", "aborted"] | None = field(default=None, kw_only=True)
    """How a `terminal` ended its run, if the server says."""


class Promises(Section):
    """What the server is held to."""

    tenants: bool = True
    """Users are kept apart."""
    auth: bool = False
    """A signed-out caller is refused."""
    csrf: bool = False
    """A write without the CSRF proof is refused."""
    concurrency: Literal["queue", "reject", "parallel"] = "parallel"
    """A post during a run waits its turn, may be refused as busy, or runs beside it."""
    gapless_seq: bool = False
    """The items of a conversation are numbered without a gap."""
    resume: Literal["none", "snapshot", "checkpoint", "event"] = "none"
    """A new stream starts with the reply so far, after the history's last id, or after any id."""
    recovery: float = Field(8.0, gt=0)
    """Seconds after a fault by which every run has ended."""
    channel: bool = False
    """One replica at a time holds a connection to `CHAT_PLATFORM_URL`, and sends cards over it."""
    run_in_request: bool = False
    """A run lives inside the request that began it, and ends when that request breaks."""
    client_history: bool = False
    """The client keeps the history, and sends all of it with each message."""
    memory: bool = False
    """A prompt may hold things from the same user's other conversations."""


@dataclass(frozen=True)
class DriverContext:
    """What a driver is told about the run."""

    model_key: str = field(repr=False)
    """The made-up key of the fake model."""
    database_url: str | None = field(repr=False)
    options: Any
    """The config's `options` table, as the driver's `Options`."""
    tool: str | None
    observe: Callable[[str], object]
    """Is shown everything that the server answers, to look for the key in it."""
    approval_tool: str | None = None
    timeout: float = 10.0
    """Seconds that a healthy server gets for each step."""
    notice: Callable[[str], object] = field(default=len, repr=False)
    """Tells the user something, once."""


class Driver(ABC):
    """`at` is the origin of one replica. Users and conversations are any objects that you like.

    An optional method that you leave out makes the checks that need it `skip`.
    """

    promises: ClassVar[Promises] = Promises()
    stores: ClassVar[Sequence[Store]] = ("postgres",)
    Options: ClassVar[type[Section]] = Section

    def __init__(self, context: DriverContext) -> None:
        self.context = context

    async def ready(self, at: str) -> bool:
        """Asked once the config's `ready` path answers."""
        return True

    @abstractmethod
    async def user(self, at: str, name: str) -> Any:
        """A new tenant."""

    @abstractmethod
    async def conversation(self, at: str, user: Any, model_url: str) -> Any:
        """A new conversation. `model_url` is the fake's OpenAI base URL, ending in `/v1`."""

    @abstractmethod
    async def post(self, at: str, user: Any, conversation: Any, text: str) -> Posted:
        """Send a message. It is best to return before the run ends."""

    @abstractmethod
    async def history(self, at: str, user: Any, conversation: Any) -> Sequence[Item]:
        """Everything, oldest first, with a `terminal` for each ended run. May raise `Denied`."""

    def watch(
        self, at: str, user: Any, conversation: Any, after: str | None
    ) -> AsyncIterator[Item]:
        """Items as they happen. Yield `Item("other")` as soon as the stream is open."""
        raise Skip("the driver has no `watch`")

    async def cancel(self, at: str, user: Any, conversation: Any, run: str | None) -> None:
        """Ask for the run under way to stop."""
        raise Skip("the driver has no `cancel`")

    async def decide(
        self, at: str, user: Any, conversation: Any, waiting: Item, approve: bool
    ) -> None:
        """Approve or deny a `waiting` item of the history. It may return before the run ends."""
        raise Skip("the driver has no `decide`")

    async def anonymous(self, at: str) -> Any:
        """A user who is not signed in."""
        raise Skip("the driver has no `anonymous`")

    async def without_csrf(self, at: str, user: Any) -> Any:
        """The same user as another site would send it: signed in, without the CSRF proof."""
        raise Skip("the driver has no `without_csrf`")

    async def tool(self, at: str, user: Any, url: str) -> str:
        """Give the user's next conversation a tool that posts its arguments to `url`; its name."""
        if self.context.tool is None:
            raise Skip(
                "no tool to count: give your agent one that posts its `note` argument to "
                "$TOOL_URL, and name it with --tool"
            )
        return self.context.tool

    async def approval_tool(self, at: str, user: Any, url: str) -> str:
        """As `tool`, for a tool that needs a person's approval."""
        if self.context.approval_tool is None:
            raise Skip(
                "no tool to approve: give your agent one that needs approval and posts its `note` "
                "argument to $TOOL_URL, and name it with --approval-tool"
            )
        return self.context.approval_tool

    async def aclose(self) -> None:  # noqa: B027
        """Called once after the last check, to end the driver's background tasks."""

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        """One HTTP call with httpx's `options`, whose answer is searched for the model key."""
        async with exchange(method, url, **options) as response:
            await response.aread()
        self.context.observe(f"{response.headers.multi_items()}\n{response.text}")
        return response

    async def json(self, method: str, url: str, **options: Any) -> Any:
        """As `request`, for the body of a success. Raises `Denied` on 401, 403 and 404."""
        response = _successful(await self.request(method, url, **options))
        try:
            return response.json() if response.content else None
        except ValueError:
            raise StepError("the driver", response, expected="JSON") from None

    @contextlib.asynccontextmanager
    async def events(
        self, method: str, url: str, **options: Any
    ) -> AsyncIterator[AsyncIterator[SSEEvent]]:
        """As `json`, for a stream of server-sent events."""
        async with exchange(method, url, **{"timeout": None, **options}) as response:
            if not response.is_success or "event-stream" not in _type(response.headers):
                await response.aread()
                self.context.observe(response.text)
                raise StepError("the driver", _successful(response), expected="a stream")
            yield read_events(response, self.context.observe)

    @staticmethod
    def posted(response: httpx.Response) -> Posted:
        """What a status usually means for a post."""
        if response.is_success:
            return "accepted"
        if response.status_code in (409, 423, 429):
            return "busy"
        return "denied" if response.is_client_error else "failed"


def _type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").lower()


def _successful(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    error = StepError("the driver", response)
    raise Denied(str(error)) if response.status_code in _REFUSED else error
