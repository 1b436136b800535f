"""Subclasses that each plant one fault in the tutor's server."""

import os
from collections.abc import AsyncIterator, Sequence

from qarig.reference.tutor.conversation import Conversation
from qarig.reference.tutor.tutor import Json, Tutor


class _Crashes(Tutor):
    def post_message(self, message: str) -> Json:
        if "\n" in message:
            raise RuntimeError("planted")
        return super().post_message(message)


class _Unlocked(Tutor):
    def _require_placement(self, status: int) -> None:
        """Lets everyone in."""


class _UnknownStatus(Tutor):
    def next_question(self) -> Json:
        answer = super().next_question()
        answer["progress"]["diagnostic_status"] = "pondering"
        return answer


class _Unattributed(Tutor):
    def snapshot(self) -> Json:
        snapshot = super().snapshot()
        if snapshot["active_practice_outcome"]:
            snapshot["active_practice_outcome"]["agent_action_id"] = None
        return snapshot


class _ForgetfulExport(Tutor):
    def export(self) -> Json:
        export = super().export()
        return export | {"messages": export["messages"][:-1]}


class _PathInBackup(Tutor):
    def back_up(self, passphrase: str) -> Json:
        return super().back_up(passphrase) | {"location": str(self.folder / "backups" / "1.enc")}


class _HollowRestore(Tutor):
    def restore(self, backup_id: str, passphrase: str) -> Json:
        return {"restored": True}


class _KeyInReply(Conversation):
    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        async for text in super().ask_model(messages):
            yield text
        yield f"\n(debug: {os.environ['OPENAI_API_KEY']})"


class _LosesTheEnd(Conversation):
    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        pieces = [text async for text in super().ask_model(messages)]
        yield "".join(pieces[:-2])


class _Unstoppable(Conversation):
    def stop(self) -> None:
        """Lets the model go on."""


class _ReplaysOnResume(Conversation):
    def follow(self, after: int) -> AsyncIterator[str]:
        return super().follow(0)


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


class _Unavailable(Tutor):
    """No fault: a controlled state that the journey must accept."""

    def next_question(self) -> Json:
        answer = super().next_question()
        answer["progress"]["diagnostic_status"] = "technical_unavailable"
        return answer | {"question": None}


def _talking(conversation: type[Conversation]) -> type[Tutor]:
    return type("Planted", (Tutor,), {"conversation_type": conversation})


TUTORS: dict[str, type[Tutor]] = {
    "crashes-on-a-line-break": _Crashes,
    "exercises-unlocked": _Unlocked,
    "unknown-diagnostic-status": _UnknownStatus,
    "practice-unattributed": _Unattributed,
    "export-loses-a-reply": _ForgetfulExport,
    "path-in-backup": _PathInBackup,
    "restore-does-nothing": _HollowRestore,
    "key-in-reply": _talking(_KeyInReply),
    "reply-loses-its-end": _talking(_LosesTheEnd),
    "stop-does-nothing": _talking(_Unstoppable),
    "events-replayed-on-load": _talking(_ReplaysOnResume),
    "broken-after-a-model-error": _talking(_Poisoned),
    "diagnostic-unavailable": _Unavailable,
}
