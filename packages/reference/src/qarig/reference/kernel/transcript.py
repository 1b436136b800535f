"""Turns a conversation's events into the messages that a model is sent."""

from collections.abc import Sequence

from qarig.kernel_testing.kit.rows import Event
from qarig.reference.kernel.contracts import Message, ToolCall

UNKNOWN = "The tool was interrupted. Whether it took effect is unknown."


def calls_of(event: Event) -> list[ToolCall]:
    return [ToolCall(**call) for call in event.payload["tool_calls"]]


def transcript(events: Sequence[Event], message_seq: int) -> list[Message]:
    """Up to the run of that message, run by run: a queued message lies amid another run's events.

    Every call gets a result, also that of a cancelled run, since providers refuse one without.
    """
    runs: dict[str | None, list[Event]] = {
        e.run_id: [] for e in events if e.type == "user_message" and e.seq <= message_seq
    }
    for event in events:
        if event.run_id in runs:
            runs[event.run_id].append(event)
    messages: list[Message] = []
    unanswered: dict[str, int] = {}
    for event in (event for run in runs.values() for event in run):
        if event.type == "user_message":
            messages.append(Message("user", event.payload["text"]))
        elif event.type == "assistant_message":
            messages.append(Message("assistant", event.payload["text"], calls_of(event)))
            for call in calls_of(event):
                unanswered[call.id] = len(messages)
                messages.append(Message("tool", UNKNOWN, call_id=call.id))
        elif event.type == "tool_finished":
            call_id = event.payload["call_id"]
            messages[unanswered[call_id]] = Message(
                "tool", event.payload["result"], call_id=call_id
            )
    return messages
