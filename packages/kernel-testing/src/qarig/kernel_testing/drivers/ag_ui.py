"""AG-UI: one route takes the whole thread, and answers with the events of one run."""

import uuid
from collections import defaultdict
from typing import Any

from qarig.kernel_testing.drivers.client_history import ClientHistoryDriver, Thread
from qarig.kernel_testing.drivers.streams import Json, StreamReader

# What must be opened before it goes on, and closed before the run finishes:
# its name, the field of its id, and the events that open, continue and close it.
_SPANS = (
    ("text message", "messageId", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
    ("tool call", "toolCallId", "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END"),
    ("step", "stepName", "STEP_STARTED", None, "STEP_FINISHED"),
    ("reasoning span", "messageId", "REASONING_START", None, "REASONING_END"),
    (
        "reasoning message",
        "messageId",
        "REASONING_MESSAGE_START",
        "REASONING_MESSAGE_CONTENT",
        "REASONING_MESSAGE_END",
    ),
    ("subagent", "subagentRunId", "SUBAGENT_STARTED", None, "SUBAGENT_FINISHED"),
)


class AgUiThread(Thread):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.state: Any = {}

    def say(self, text: str) -> tuple[Json, StreamReader]:
        self.messages.append({"id": str(uuid.uuid4()), "role": "user", "content": text})
        return self._input(), AgUiReader(self)

    def decide(self, approval: str, approve: bool) -> tuple[Json, StreamReader]:
        answer = {"interruptId": approval, "status": "resolved", "payload": {"approved": approve}}
        return {**self._input(), "resume": [answer]}, AgUiReader(self)

    def assistant(self, id: str) -> Json:
        """The message with this id, which is added if it is new."""
        if not (found := next((one for one in self.messages if one.get("id") == id), None)):
            self.messages.append(found := {"id": id, "role": "assistant"})
        return found

    def _input(self) -> Json:
        run = {"threadId": self.id, "runId": str(uuid.uuid4()), "messages": list(self.messages)}
        return {**run, "state": self.state, "tools": [], "context": [], "forwardedProps": {}}


class AgUiReader(StreamReader):
    """Holds a stream to the rules for which the protocol's own client drops it."""

    def __init__(self, thread: AgUiThread) -> None:
        super().__init__()
        self._thread = thread
        self._phase = "new"
        self._open: dict[str, set[tuple[object, str]]] = defaultdict(set)
        self._calls: dict[str, Json] = {}
        self._chunked = {"messageId": "", "toolCallId": ""}
        self._known = {message.get("id") for message in thread.messages}
        self._has_text = False

    def read(self, event: Json) -> str | None:
        self._check_run(event["type"])
        self._check_spans(event)
        return self._apply(event)

    def close(self) -> None:
        if self._phase in ("new", "running"):
            self.violate("the stream ended without RUN_FINISHED or RUN_ERROR")

    def _check_run(self, kind: str) -> None:
        if kind == "RUN_STARTED":
            if self._phase == "running":
                self.violate("RUN_STARTED came while a run was active")
            self._phase, self.state = "running", None
        elif self._phase == "new" and kind != "RUN_ERROR":
            self.violate("the first event is not RUN_STARTED")
            self._phase = "running"
        elif self._phase == "RUN_ERROR" or (self._phase == "RUN_FINISHED" and kind != "RUN_ERROR"):
            self.violate(f"{kind} came after {self._phase}")
        if kind == "RUN_FINISHED":
            for name in (name for name, ids in self._open.items() if ids):
                self.violate(f"RUN_FINISHED came while a {name} was open")
        if kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._phase = kind
            self._open.clear()

    def _check_spans(self, event: Json) -> None:
        kind = "SUBAGENT_FINISHED" if event["type"] == "SUBAGENT_ERROR" else event["type"]
        for name, key, opens, continues, closes in _SPANS:
            if kind not in (opens, continues, closes):
                continue
            # Two subagents may each have a step of the same name.
            id = (event.get("subagentRunId") if name == "step" else None, event[key])
            if kind == opens and id in self._open[name]:
                self.violate(f"{kind} came for a {name} that was already open")
            elif kind != opens and id not in self._open[name]:
                self.violate(f"{kind} came for a {name} that was not open")
            if kind == opens:
                self._open[name].add(id)
            elif kind == closes:
                self._open[name].discard(id)

    def _id(self, event: Json, key: str) -> str:
        """A chunk without an id goes on with the one before it."""
        self._chunked[key] = event.get(key) or self._chunked[key]
        if not self._chunked[key]:
            self.violate(f"the first {event['type']} has no {key}")
        return self._chunked[key]

    def _apply(self, event: Json) -> str | None:
        thread = self._thread
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                message, text = thread.assistant(self._id(event, "messageId")), event.get("delta")
                message["content"] = (message.get("content") or "") + (text or "")
                self._has_text = True
                return text
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                id = self._id(event, "toolCallId")
                if "toolCallName" in event and id not in self._calls:
                    self._calls[id] = {"name": event["toolCallName"], "arguments": ""}
                    parent = thread.assistant(event.get("parentMessageId") or id)
                    call = {"id": id, "type": "function", "function": self._calls[id]}
                    earlier = [one for one in parent.get("toolCalls") or () if one["id"] != id]
                    parent["toolCalls"] = [*earlier, call]
                if id in self._calls:
                    self._calls[id]["arguments"] += event.get("delta") or ""
            case "TOOL_CALL_RESULT":
                result = {key: event[key] for key in ("toolCallId", "content")}
                thread.messages.append({"id": event["messageId"], "role": "tool", **result})
            case "STATE_SNAPSHOT":
                thread.state = event["snapshot"]
            case "MESSAGES_SNAPSHOT":
                return self._take_snapshot(event["messages"])
            case "RUN_ERROR":
                self.state, self.error = "failed", str(event.get("message", ""))
            case "RUN_FINISHED" if self.state != "failed":
                outcome = event.get("outcome")
                outcome = outcome if isinstance(outcome, dict) else {}
                self.state = "aborted" if outcome.get("type") == "cancelled" else "finished"
                self.approvals = [one["id"] for one in outcome.get("interrupts") or ()]
        return None

    def _take_snapshot(self, messages: list[Json]) -> str | None:
        """A server that streams no text gives its reply here."""
        new = [m for m in messages if m["role"] == "assistant" and m["id"] not in self._known]
        self._known |= {message["id"] for message in new if message.get("content")}
        self._thread.messages = messages
        return None if self._has_text else " ".join(m.get("content") or "" for m in new).strip()


class AgUiDriver(ClientHistoryDriver):
    """Speaks AG-UI over server-sent events."""

    protocol = "ag-ui"

    def thread(self, id: str) -> Thread:
        return AgUiThread(id)
