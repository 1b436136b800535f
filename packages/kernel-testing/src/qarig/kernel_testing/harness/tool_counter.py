"""The far end of the agent's tool. It counts each effect, and can hold the tool's call."""

import asyncio
import re
from collections import defaultdict
from typing import Any

_NOTE = re.compile(rb"qnote[0-9a-f]{8}")


class ToolCallCounter:
    """An ASGI app. A call counts for the note that it carries, in its URL or its body."""

    def __init__(self) -> None:
        self.url = ""
        self.calls: dict[str, list[int]] = defaultdict(list)
        """The client port of each call, by note."""
        self._holds: dict[str, asyncio.Event] = {}
        self._failing: set[str] = set()

    def effects(self, note: str) -> int:
        return len(self.calls.get(note, ()))

    def fail(self, note: str) -> None:
        """The call gets a 500 whose body cannot be decoded, so that the tool's client raises."""
        self._failing.add(note)

    def hold(self, note: str) -> None:
        """The effect happens, but the tool hears nothing back until `release`."""
        self._holds[note] = asyncio.Event()

    def release(self, note: str) -> None:
        if hold := self._holds.pop(note, None):
            hold.set()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        request, more = scope["raw_path"] + scope["query_string"], True
        while more:
            message = await receive()
            request, more = request + message.get("body", b""), message.get("more_body", False)
        status, headers = 200, [(b"content-type", b"application/json"), (b"connection", b"close")]
        if match := _NOTE.search(request):
            self.calls[note := match[0].decode()].append(scope["client"][1])
            if hold := self._holds.get(note):
                await hold.wait()
            if note in self._failing:
                status, headers = 500, [*headers, (b"content-encoding", b"gzip")]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": b'{"stored": true}'})
