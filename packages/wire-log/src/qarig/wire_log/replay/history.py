"""The messages so far, and the step that a model is in the middle of.

Invariant: nothing but its results comes after an unanswered tool call.
"""

import copy
from typing import Any

from qarig.wire_log.codec import Record
from qarig.wire_log.replay.messages import Message, as_message, is_blank, message

INTERRUPTED = "The run was interrupted before this tool call returned. Its effects are unknown."


class History:
    """What a record type's function changes. It is rebuilt from the records after an undo."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.state: dict[str, Any] = {}
        """For record types of your own."""
        self._step: object = None
        self._reply: Message | None = None
        self._unanswered: list[str] = []
        self._waiting: list[Message] = []

    def append(self, new: Message) -> None:
        """Add a message. It waits while a tool call is unanswered."""
        new = as_message(new)
        if new["role"] == "tool" and new.get("toolCallId") in self._unanswered:
            self.answer(new)
        else:
            (self._waiting if self._unanswered else self.messages).append(new)

    def restart(self, messages: list[Message]) -> None:
        """Go on from these messages, with no step open."""
        self.messages = messages
        self._step, self._reply, self._unanswered, self._waiting = None, None, [], []

    def _cut(self, length: int) -> None:
        """`restart` from the first messages, without the cost of copying them."""
        del self.messages[length:]
        self.restart(self.messages)

    def begin_step(self, step: object) -> None:
        self.settle()
        self._step, self._reply = step, message("assistant", None)
        self.messages.append(self._reply)

    def reply_in(self, step: object) -> Message | None:
        """The assistant message of this step, if it is the open one."""
        return self._reply if step == self._step else None

    def call(self, step: object, call: Record) -> None:
        if reply := self.reply_in(step):
            reply["toolCalls"].append(call)
            if call["id"] not in self._unanswered:
                self._unanswered.append(call["id"])

    def answer(self, result: Message) -> None:
        if result["toolCallId"] in self._unanswered:
            self._unanswered.remove(result["toolCallId"])
            self.messages.append(result)
            if not self._unanswered:
                self.messages += self._waiting
                self._waiting = []

    def settle(self) -> None:
        """End the open step: unanswered calls get an error, and an empty reply is dropped."""
        for call_id in list(self._unanswered):
            self.answer(message("tool", INTERRUPTED, toolCallId=call_id, isError=True))
        reply, self._reply = self._reply, None
        if reply and not reply["toolCalls"] and all(map(is_blank, reply["content"])):
            for index in reversed(range(len(self.messages))):
                if self.messages[index] is reply:
                    del self.messages[index]
                    break

    def settled(self) -> list[Message]:
        """The messages as they would be if the run ended here."""
        ended = copy.copy(self)
        ended.messages, ended._unanswered = list(self.messages), list(self._unanswered)
        ended.settle()
        return ended.messages
