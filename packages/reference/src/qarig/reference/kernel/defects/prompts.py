"""Defects in what the model is sent, and healthy ways to shorten or enrich that."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Message, ModelRequest, Run, ToolSpec
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.defects.runs import RunsWhatItAccepted
from qarig.reference.kernel.runner import Runner

_PROMPT = (
    "prompt.history",
    "prompt.other-replica",
    "prompt.after-failure",
    "prompt.other-users",
    "prompt.many-turns",
)


def _own(run: Run, events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.run_id == run.id]


@defects.caught_by("prompt.history", name="history-not-sent")
class Forgets(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return super().messages(run, _own(run, events))


@defects.caught_by("prompt.history", name="answers-not-sent")
class SendsQuestionsOnly(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return super().messages(
            run, [e for e in events if e.run_id == run.id or e.type == "user_message"]
        )


@defects.caught_by("prompt.history", name="history-sent-newest-first")
class SortsDescending(Runner):
    """As after `order by created_at desc limit 20`, with no `reversed`."""

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        earlier = super().messages(run, [event for event in events if event.run_id != run.id])
        return [*reversed(earlier), *super().messages(run, _own(run, events))]


@defects.caught_by("prompt.many-turns", name="first-page-of-history")
class LoadsFirstPage(Runner):
    """As after `order by created_at limit 20`."""

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        earlier = super().messages(run, [event for event in events if event.run_id != run.id])
        return [*earlier[:20], *super().messages(run, _own(run, events))]


class _KeepsChatObjects(Runner):
    """Holds finished turns in the process under a `key`, as an agent object does."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel)
        self.chats: dict[str, list[Message]] = defaultdict(list)

    def key(self, run: Run) -> str:
        return run.conversation_id

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return [*self.chats[self.key(run)], *super().messages(run, _own(run, events))]

    async def finish(self, run: Run, text: str) -> None:
        events = await self.kernel.log.events(run.conversation_id)
        self.chats[self.key(run)] += Runner.messages(self, run, _own(run, events))
        await super().finish(run, text)


@defects.caught_by("prompt.other-replica", "prompt.restart", name="history-in-process", replicas=2)
def history_in_process(app: FastAPI) -> None:
    swap(app, _KeepsChatObjects, RunsWhatItAccepted)


@defects.caught_by("prompt.history", name="history-sent-twice")
class LoadsHistoryIntoChatObject(_KeepsChatObjects):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return [*self.chats[self.key(run)], *Runner.messages(self, run, events)]


@defects.caught_by("prompt.after-failure", name="failure-wipes-history")
class DropsChatObjectOnError(_KeepsChatObjects):
    async def fail(self, run: Run, reason: str) -> None:
        self.chats.pop(self.key(run), None)
        await super().fail(run, reason)


@defects.caught_by("prompt.other-users", name="one-agent-for-all")
class SharesOneChatObject(_KeepsChatObjects):
    def key(self, run: Run) -> str:
        return str(run.agent["name"])


@defects.healthy(
    name="healthy-memory", only=("prompt.other-*",), replicas=1, promises={"memory": True}
)
@defects.caught_by("prompt.other-conversations", name="one-history-per-user")
class KeysHistoryByUser(_KeepsChatObjects):
    def key(self, run: Run) -> str:
        return run.org_id


@defects.healthy(name="healthy-trimming", only=_PROMPT)
class Trims(Runner):
    """Leaves out failed turns, and keeps the last four messages."""

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        failed = {event.run_id for event in events if event.type == "run_failed"}
        return super().messages(run, [e for e in events if e.run_id not in failed])[-4:]


@defects.healthy(name="healthy-summarizing", only=_PROMPT)
class Summarizes(Runner):
    async def ask_model(
        self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> None:
        if len(messages) > 4:
            model = run.agent["model"]
            endpoint = await self.kernel.directory.endpoint(run.org_id, model["provider"])
            request = ModelRequest(endpoint, model["model"], "Sum this up.", messages[:-1], ())
            summary = "".join([str(part) async for part in self.kernel.provider.stream(request)])
            messages = [Message("user", f"So far: {summary}"), messages[-1]]
        await super().ask_model(run, messages, tools)
