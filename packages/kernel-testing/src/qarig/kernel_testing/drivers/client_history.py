"""What drivers share whose client keeps the history, and sends all of it with each request."""

import copy
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from qarig.core import CannotRunError
from qarig.kernel_testing.drivers.base import Item, Posted, Promises
from qarig.kernel_testing.drivers.chat_routes import ChatOptions, find_chat_route
from qarig.kernel_testing.drivers.in_request import Chat, InRequestDriver, RunRequest
from qarig.kernel_testing.drivers.options import Headers
from qarig.kernel_testing.drivers.streams import Json, StreamReader


class Thread(ABC):
    """The messages as the protocol's own client would hold them. No I/O."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.messages: list[Json] = []

    @abstractmethod
    def say(self, text: str) -> tuple[Json, StreamReader]:
        """Add a message. Returns the request's body, and what adds the answer to the thread."""

    @abstractmethod
    def decide(self, approval: str, approve: bool) -> tuple[Json, StreamReader]:
        """As `say`, for a decision."""


@dataclass(kw_only=True)
class _ClientChat(Chat):
    thread: Thread
    paused: dict[str | None, Thread] = field(default_factory=dict)
    """The thread as it was when each approval was asked for."""
    decided: set[str | None] = field(default_factory=set)

    def remember_pauses(self) -> None:
        for item in (item for request in self.requests for item in request.end):
            if item.kind == "waiting" and item.id not in self.paused:
                self.paused[item.id] = copy.deepcopy(self.thread)


class ClientHistoryDriver(InRequestDriver):
    promises = Promises(run_in_request=True, client_history=True)
    stores = ()
    Options = ChatOptions
    protocol: ClassVar[str]
    _path: str | None = None

    @abstractmethod
    def thread(self, id: str) -> Thread:
        """An empty one."""

    async def user(self, at: str, name: str) -> Headers:
        options: ChatOptions = self.context.options
        self._path = self._path or options.path
        if self._path is None:
            if not (
                route := await find_chat_route(at, options, self.context.timeout, self.protocol)
            ):
                raise CannotRunError(
                    f"found no route that speaks {self.protocol}: name yours in options.path"
                )
            self._path = route.path
        return options.headers_of(name)

    async def conversation(self, at: str, user: Headers, model_url: str) -> _ClientChat:
        id = str(uuid.uuid4())
        return _ClientChat(id, thread=self.thread(id))

    async def post(self, at: str, user: Headers, conversation: _ClientChat, text: str) -> Posted:
        conversation.remember_pauses()
        thread = conversation.thread
        body, reader = thread.say(text)
        said = thread.messages[-1]
        request = RunRequest(user, reader, text)
        posted = await self.start(conversation, request, self._url(at), body)
        if posted in ("busy", "denied") and said in thread.messages:
            thread.messages.remove(said)
        return posted

    async def decide(
        self, at: str, user: Headers, conversation: _ClientChat, waiting: Item, approve: bool
    ) -> None:
        conversation.remember_pauses()
        thread = copy.deepcopy(conversation.paused[waiting.id])
        body, reader = thread.decide(str(waiting.id), approve)
        # A second decision comes as from another tab, whose messages this one never sees.
        chat = Chat(conversation.id) if waiting.id in conversation.decided else conversation
        if chat is conversation:
            conversation.thread = thread
            conversation.decided.add(waiting.id)
        await self.start(chat, RunRequest(user, reader, run=str(waiting.run)), self._url(at), body)

    async def history(self, at: str, user: Headers, conversation: _ClientChat) -> Sequence[Item]:
        items: list[Item] = []
        requests = conversation.requests_of(user)
        for first in (request for request in requests if request.text is not None):
            parts = [request for request in requests if request.run == first.run]
            said = ("".join(i.text for i in one.items if i.kind == "delta") for one in parts)
            items.append(Item("user", str(first.text), run=first.run))
            items += [Item("assistant", text, run=first.run) for text in said if text]
            items += parts[-1].end
        return items

    def _url(self, at: str) -> str:
        return f"{at}/{str(self._path).lstrip('/')}"
