"""The UI message stream of Vercel's AI SDK: what `useChat` sends and reads."""

import uuid

from qarig.kernel_testing.drivers.client_history import ClientHistoryDriver, Thread
from qarig.kernel_testing.drivers.streams import Json, StreamReader

# The state into which each chunk puts its tool's part, and the fields that it brings.
_TOOL_CHUNKS = {
    "tool-input-start": ("input-streaming", ()),
    "tool-input-available": ("input-available", ("input",)),
    "tool-input-error": ("output-error", ("input", "errorText")),
    "tool-approval-request": ("approval-requested", ()),
    "tool-output-available": ("output-available", ("output",)),
    "tool-output-error": ("output-error", ("errorText",)),
    "tool-output-denied": ("output-denied", ()),
}


class VercelThread(Thread):
    def say(self, text: str) -> tuple[Json, StreamReader]:
        parts = [{"type": "text", "text": text}]
        self.messages.append({"id": str(uuid.uuid4()), "role": "user", "parts": parts})
        reply = {"id": str(uuid.uuid4()), "role": "assistant", "parts": []}
        return self._request(), VercelReader(self, reply)

    def decide(self, approval: str, approve: bool) -> tuple[Json, StreamReader]:
        reply, part = next(
            (message, part)
            for message in self.messages
            for part in message["parts"]
            if part.get("approval", {}).get("id") == approval
        )
        part["state"], part["approval"]["approved"] = "approval-responded", approve
        return {**self._request(), "messageId": reply["id"]}, VercelReader(self, reply)

    def _request(self) -> Json:
        return {"id": self.id, "trigger": "submit-message", "messages": list(self.messages)}


class VercelReader(StreamReader):
    """Holds a stream to the rules for which `useChat` drops it, and to having an end."""

    def __init__(self, thread: VercelThread, reply: Json) -> None:
        super().__init__()
        self._thread, self._reply = thread, reply
        self._open: dict[tuple[str, str], Json] = {}
        self._streaming_input: set[str] = set()
        self._done = False

    def read(self, event: Json) -> str | None:
        kind = event["type"]
        if self._done:
            self.violate(f"{kind} came after [DONE]")
        if kind.startswith(("text-", "reasoning-")) and kind != "reasoning-file":
            return self._read_text(event)
        if kind == "tool-input-delta" and event["toolCallId"] not in self._streaming_input:
            self.violate("tool-input-delta came without tool-input-start")
        elif kind in _TOOL_CHUNKS:
            self._read_tool(event)
        elif kind == "start":
            self._reply["id"] = event.get("messageId") or self._reply["id"]
        elif kind == "start-step":
            self._add({"type": "step-start"})
        elif kind == "finish-step":
            self._open.clear()
        elif kind == "error" or (kind == "finish" and event.get("finishReason") == "error"):
            self.state, self.error = "failed", self.error or str(event.get("errorText", ""))
        elif kind in ("abort", "finish"):
            self.state = self.state or ("aborted" if kind == "abort" else "finished")
        return None

    def read_other(self, data: str) -> None:
        if data.strip() != "[DONE]":
            return super().read_other(data)
        self._done, self.state = True, self.state or "finished"
        return None

    def close(self) -> None:
        if self.state is None:
            self.violate("the stream ended without finish, error or [DONE]")
            self.state = "finished"  # as the client shows it

    def _add(self, part: Json) -> Json:
        if all(message is not self._reply for message in self._thread.messages):
            self._thread.messages.append(self._reply)
        self._reply["parts"].append(part)
        return part

    def _read_text(self, event: Json) -> str | None:
        kind, _, step = event["type"].partition("-")
        key = (kind, event["id"])
        if step != "start" and key not in self._open:
            self.violate(f"{event['type']} came for a part that was not open")
        if step == "start" or key not in self._open:
            self._open[key] = self._add({"type": kind, "text": "", "state": "streaming"})
        if step == "end":
            self._open.pop(key)["state"] = "done"
        elif step == "delta":
            self._open[key]["text"] += event["delta"]
            return str(event["delta"]) if kind == "text" else None
        return None

    def _read_tool(self, event: Json) -> None:
        kind, id = event["type"], event["toolCallId"]
        part = next((one for one in self._reply["parts"] if one.get("toolCallId") == id), None)
        if part is None:
            if not kind.startswith("tool-input"):
                return self.violate(f"{kind} came for a tool call that had no input")
            name = event["toolName"]
            named = {"type": "dynamic-tool", "toolName": name} if event.get("dynamic") else {}
            part = self._add({"type": f"tool-{name}", "toolCallId": id, **named})
        part["state"], fields = _TOOL_CHUNKS[kind]
        part |= {name: event.get(name) for name in fields}
        if kind == "tool-input-start":
            self._streaming_input.add(id)
        elif kind == "tool-input-available":
            # Gemini's signature must come back. OpenAI's id would replace the call by a reference.
            metadata = {
                k: v for k, v in (event.get("providerMetadata") or {}).items() if k != "openai"
            }
            part |= {"callProviderMetadata": metadata} if metadata else {}
        elif kind == "tool-approval-request":
            signed = {"signature": event["signature"]} if event.get("signature") else {}
            part["approval"] = {"id": event["approvalId"], **signed}
            self.approvals.append(event["approvalId"])
        return None


class VercelDriver(ClientHistoryDriver):
    """Speaks the UI message stream of Vercel's AI SDK, version 5 or later."""

    protocol = "vercel"

    def thread(self, id: str) -> Thread:
        return VercelThread(id)
