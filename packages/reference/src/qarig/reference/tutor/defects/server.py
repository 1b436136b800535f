"""Subclasses that each plant one fault in the tutor's server."""

import os
from collections.abc import AsyncIterator, Sequence

from qarig.reference.tutor.conversation import Conversation
from qarig.reference.tutor.course import CHAPTERS, Chapter
from qarig.reference.tutor.defects import defects
from qarig.reference.tutor.tutor import Json, Tutor


@defects.caught_by(
    "http.server-errors", "reply.arrives", name="crashes-on-a-line-break", questions=["debugging"]
)
class _Crashes(Tutor):
    def post_message(self, message: str) -> Json:
        if "\n" in message:
            raise RuntimeError("planted")
        return super().post_message(message)


@defects.caught_by("journey.steps", name="exercises-unlocked", journey="tutor")
class _Unlocked(Tutor):
    def _require_placement(self, status: int) -> None:
        """Lets everyone in."""


@defects.caught_by("journey.steps", name="unknown-diagnostic-status", journey="tutor")
class _UnknownStatus(Tutor):
    def next_question(self) -> Json:
        answer = super().next_question()
        answer["progress"]["diagnostic_status"] = "pondering"
        return answer


@defects.caught_by("journey.steps", name="practice-unattributed", journey="tutor")
class _Unattributed(Tutor):
    def snapshot(self) -> Json:
        snapshot = super().snapshot()
        if snapshot["active_practice_outcome"]:
            snapshot["active_practice_outcome"]["agent_action_id"] = None
        return snapshot


@defects.caught_by("page.agrees-with-api", name="export-loses-a-reply", journey="tutor")
class _ForgetfulExport(Tutor):
    def export(self) -> Json:
        export = super().export()
        return export | {"messages": export["messages"][:-1]}


@defects.caught_by("page.no-leak", name="path-in-backup", journey="tutor", probe_only=True)
class _PathInBackup(Tutor):
    def back_up(self, passphrase: str) -> Json:
        return super().back_up(passphrase) | {"location": str(self.folder / "backups" / "1.enc")}


@defects.caught_by(
    "page.agrees-with-api", name="restore-does-nothing", journey="tutor", scenario="data=restore"
)
class _HollowRestore(Tutor):
    def restore(self, backup_id: str, passphrase: str) -> Json:
        return {"restored": True}


@defects.caught_by("page.no-leak", name="key-in-reply", journey="tutor")
class _KeyInReply(Conversation):
    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        async for text in super().ask_model(messages):
            yield text
        yield f"\n(debug: {os.environ['OPENAI_API_KEY']})"


@defects.caught_by("reply.whole", name="reply-loses-its-end", scenario="model=normal")
class _LosesTheEnd(Conversation):
    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        pieces = [text async for text in super().ask_model(messages)]
        yield "".join(pieces[:-2])


@defects.caught_by("reply.whole", name="apologizes-after-one-reply", questions=["concept"])
class _OneCallQuota(Conversation):
    """Its budget for the model is spent by the first call, and never renewed."""

    spent = False

    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        if self.spent:
            yield "这个问题我暂时答不上来，请换个问法。"
            return
        self.spent = True
        async for text in super().ask_model(messages):
            yield text


@defects.caught_by("reply.stops", name="stop-does-nothing", questions=["concept"])
class _Unstoppable(Conversation):
    def stop(self) -> None:
        """Lets the model go on."""


@defects.caught_by("reply.once", name="events-replayed-on-load", journey="tutor")
class _ReplaysOnResume(Conversation):
    def follow(self, after: int) -> AsyncIterator[str]:
        return super().follow(0)


@defects.caught_by("matrix.recovers", name="broken-after-a-model-error", scenario="model=malformed")
class _Poisoned(Conversation):
    """One failure of the model, and it is never asked again."""

    failure: Exception | None = None

    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        if self.failure:
            raise self.failure
        try:
            async for text in super().ask_model(messages):
                yield text
        except Exception as failure:
            self.failure = failure
            raise


@defects.caught_by("journey.steps", name="diagnostic-never-appears", journey="tutor")
class _Unavailable(Tutor):
    def next_question(self) -> Json:
        answer = super().next_question()
        answer["progress"]["diagnostic_status"] = "technical_unavailable"
        return answer | {"question": None}


@defects.healthy(name="tutor-diagnostic-unavailable", journey="tutor")
class _UnavailableAtFirst(_Unavailable):
    """No fault: a controlled state, which passes."""

    asked = 0

    def next_question(self) -> Json:
        self.asked += 1
        return super().next_question() if self.asked <= 2 else Tutor.next_question(self)


@defects.caught_by("page.agrees-with-api", name="teaches-another-concept", journey="tutor")
class _WrongConcept(Tutor):
    def first_chapter(self) -> Chapter:
        return CHAPTERS[-1]
