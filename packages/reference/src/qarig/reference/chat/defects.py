"""The faults that real chat apps have shipped: a subclass for the server, a script for the page."""

import asyncio
import contextlib
import html
from collections.abc import AsyncIterator
from typing import Any

from qarig.core import Defects
from qarig.reference.chat import page_scripts
from qarig.reference.chat.app import Chat, Chats, Message
from qarig.reference.tutor.model import Model, ModelError

defects = Defects()
defects.add("chat", Chats)
defects.add("chat-monkey", Chats, journey="monkey", sequences=2)


@defects.caught_by("prompt.history", name="prompt-without-replies")
class _OnlyQuestions(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [message for message in chat.messages if message["role"] == "user"]


@defects.caught_by("prompt.history", name="question-sent-twice")
class _QuestionTwice(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*super().prompt(chat), chat.messages[-1]]


@defects.caught_by("prompt.history", name="history-newest-first")
class _NewestFirst(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*reversed(chat.messages[:-1]), chat.messages[-1]]


@defects.caught_by("prompt.history", name="trims-the-newest-turns")
class _KeepsTheOldest(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [*chat.messages[:-1][:8], chat.messages[-1]]


@defects.caught_by("prompt.new-chat", name="history-by-user-and-not-by-chat")
class _OneHistory(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        others = [c for c in self.of(chat.owner).values() if c is not chat]
        return [message for each in (*others, chat) for message in each.messages]


@defects.caught_by("prompt.verbatim", name="question-escaped-for-the-model")
class _Escapes(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [m | {"content": html.escape(m["content"])} for m in super().prompt(chat)]


@defects.caught_by("reply.forms", name="blank-deltas-dropped")
class _DropsBlank(Chats):
    def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        return (text async for text in super().words(prompt) if text.strip())


@defects.caught_by("reply.deltas", name="repeated-deltas-dropped")
class _DropsRepeats(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        last = ""
        async for text in super().words(prompt):
            if text != last:
                yield (last := text)


@defects.caught_by("reply.deltas", name="done-in-the-text-ends-the-reply")
class _EndsAtDone(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        async for text in super().words(prompt):
            if "[DONE]" in text:
                return
            yield text


@defects.caught_by("history.long", name="system-prompt-trimmed")
class _TrimsTheSystemPrompt(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        return [{"role": "system", "content": "Answer as a tutor would."}, *chat.messages][-19:]


@defects.caught_by("history.long", name="reload-reads-the-first-page")
class _FirstPage(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return super().read(user, key)[:20]


class _LastPage(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return super().read(user, key)[-10:]


defects.add("reload-reads-the-last-page", _LastPage, only=["history.long"])


@defects.caught_by("render.after-reload", name="stored-text-escaped")
class _ReadsEscaped(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return [m | {"content": html.escape(m["content"])} for m in super().read(user, key)]


@defects.caught_by("reply.slow", name="default-timeout")
class _GivesUp(Chats):
    def __init__(self) -> None:
        super().__init__()
        self.model = Model(timeout=5)


@defects.caught_by("fault.empty", name="empty-reply-sent-as-null")
class _SendsNull(Chats):
    def prompt(self, chat: Chat) -> list[Message]:
        null: Any = None
        return [m | {"content": m["content"] or null} for m in chat.messages]


@defects.caught_by("stop.hangs-up", name="model-call-outlives-the-request")
class _Detached(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        queue: asyncio.Queue[str | None] = asyncio.Queue()

        async def produce() -> None:
            async for text in self.model.stream(prompt):
                queue.put_nowait(text)
            queue.put_nowait(None)

        self.producer = asyncio.create_task(produce())
        while (text := await queue.get()) is not None:
            yield text


@defects.caught_by("midway.reload", name="turn-saved-only-at-its-end")
class _SavesLate(Chats):
    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        draft = Chat(chat.owner, chat.messages)
        chat.messages = chat.messages[:-1]
        async for event in super().reply(draft):
            yield event
        chat.messages = draft.messages


@defects.caught_by("input.regenerate", "input.edit", name="server-keeps-the-replaced-turn")
class _Appends(Chats):
    def add_question(self, chat: Chat, text: str, keep: int | None) -> None:
        super().add_question(chat, text, None)


defects.add(
    "monkey-meets-a-kept-turn", _Appends, "journey.actions", journey="monkey", sequence_length=8
)


@defects.caught_by("history.reload", name="last-reply-not-stored")
class _OffByOne(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return super().read(user, key)[:-1]


@defects.caught_by("privacy.profiles", name="list-shows-everyones-chats")
class _NoOwner(Chats):
    def of(self, user: str) -> dict[str, Chat]:
        return self.chats


@defects.caught_by("privacy.profiles", name="chat-read-without-its-owner")
class _ReadsAny(Chats):
    def read(self, user: str, key: str) -> list[Message]:
        return self.chats[key].messages if key in self.chats else []


@defects.caught_by("fault.error", "fault.drop", "fault.early-end", name="model-errors-swallowed")
class _Swallows(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        with contextlib.suppress(ModelError):
            async for text in super().words(prompt):
                yield text


class _AsksForTheRest(Chats):
    async def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        said = {"role": "assistant", "content": ""}
        try:
            async for text in super().words(prompt):
                said["content"] += text
                yield text
        except ModelError:
            async for text in super().words([*prompt, said]):
                yield text


class _KeepsTrying(Chats):
    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        while "error" in (events := [event async for event in super().reply(chat)])[-1]:
            chat.messages.pop()
            await asyncio.sleep(1)  # the app's own back-off
        for event in events:
            yield event


defects.add("asks-for-the-rest", _AsksForTheRest, only=["fault.drop", "fault.early-end"])
defects.add("keeps-trying", _KeepsTrying, only=["fault.error"])


@defects.caught_by("fault.stall", name="locked-until-the-model-ends")
class _NeverUnlocks(Chats):
    """The lock is given back at the end of a reply, and not when the user leaves."""

    answering: tuple[Chat, ...] = ()

    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        if any(other is chat for other in self.answering):
            yield {"error": "A reply is still being written."}
            return
        self.answering += (chat,)
        async for event in super().reply(chat):
            yield event
        self.answering = tuple(other for other in self.answering if other is not chat)


for _name, (_check, _script) in page_scripts.FAULTY.items():
    defects.add(_name, _script, _check)
for _name, (_check, _script) in page_scripts.HEALTHY.items():
    defects.add(_name, _script, only=[_check])
