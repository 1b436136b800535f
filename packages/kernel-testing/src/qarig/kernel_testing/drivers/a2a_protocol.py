"""The Agent2Agent protocol, without I/O: where a card points, requests, and what answers mean."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from qarig.core import CannotRunError
from qarig.kernel_testing.drivers.base import Item

REST, JSONRPC = "HTTP+JSON", "JSONRPC"
CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")

# Each operation over REST and over JSON-RPC, in version 1.0 and in 0.3.
_OPERATIONS = {
    "send": ("POST /message:send", "SendMessage"),
    "get": ("GET /tasks/{id}", "GetTask"),
    "list": ("GET /tasks", "ListTasks"),
    "cancel": ("POST /tasks/{id}:cancel", "CancelTask"),
    "subscribe": ("POST /tasks/{id}:subscribe", "SubscribeToTask"),
}
_OLD_OPERATIONS = {
    "send": ("POST /v1/message:send", "message/send"),
    "get": ("GET /v1/tasks/{id}", "tasks/get"),
    "cancel": ("POST /v1/tasks/{id}:cancel", "tasks/cancel"),
    "subscribe": ("GET /v1/tasks/{id}:subscribe", "tasks/resubscribe"),
}
_ENDS: dict[str, Any] = {
    "completed": "finished",
    "failed": "failed",
    "rejected": "failed",
    "canceled": "aborted",
    "cancelled": "aborted",  # 0.3 over REST
}
_WAITS = ("input_required", "auth_required")
_OLD_EVENTS = {"status-update": "statusUpdate", "artifact-update": "artifactUpdate"}


@dataclass(frozen=True)
class Interface:
    """The default is what is assumed of a server without a card."""

    binding: str = REST
    path: str = ""
    version: str = "1.0"
    tenant: str = ""
    streaming: bool = True

    @property
    def old(self) -> bool:
        return self.version.startswith("0.")

    @classmethod
    def of(cls, card: Mapping[str, Any], binding: str | None) -> "Interface":
        """The card's first that we speak. Only its path counts: the host is a replica's."""
        offers = card.get("supportedInterfaces") or [
            {**offer, "protocolBinding": offer["transport"], "protocolVersion": "0.3"}
            for offer in (
                {"url": card.get("url", ""), "transport": card.get("preferredTransport", JSONRPC)},
                *card.get("additionalInterfaces", ()),
            )
        ]
        found = [
            cls(
                offer.get("protocolBinding", "").upper(),
                urlsplit(offer.get("url", "")).path,
                offer.get("protocolVersion") or "1.0",
                offer.get("tenant", ""),
                bool((card.get("capabilities") or {}).get("streaming")),
            )
            for offer in offers
        ]
        for interface in found:
            if interface.binding in ([binding] if binding else [REST, JSONRPC]):
                return interface
        listed = ", ".join(f"{one.binding} {one.version}" for one in found)
        raise CannotRunError(
            f"the agent card offers {listed}; the driver needs {binding or f'{REST} or {JSONRPC}'}"
        )

    def request(self, at: str, operation: str, params: dict[str, Any]) -> dict[str, Any]:
        route, method = (_OLD_OPERATIONS if self.old else _OPERATIONS)[operation]
        if self.binding == JSONRPC:
            params = {**params, "tenant": self.tenant} if self.tenant else params
            call = {"jsonrpc": "2.0", "id": 1, "method": method}
            return {"method": "POST", "url": at + self.path, "json": {**call, "params": params}}
        verb, path = route.format(id=quote(params.get("id", ""), safe="")).split()
        base = at + self.path.rstrip("/") + (f"/{quote(self.tenant)}" if self.tenant else "")
        rest = {name: value for name, value in params.items() if name != "id"}
        return {"method": verb, "url": base + path, "params" if verb == "GET" else "json": rest}

    def message(self, context: str | None, text: str) -> dict[str, Any]:
        message = {"messageId": str(uuid.uuid4()), **({"contextId": context} if context else {})}
        if self.old and self.binding == JSONRPC:
            said = {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        else:
            said = {"role": "ROLE_USER", "content" if self.old else "parts": [{"text": text}]}
        at_once = {"blocking": False} if self.old else {"returnImmediately": True}
        return {"message": message | said, "configuration": at_once}


def unwrapped(result: dict[str, Any]) -> dict[str, Any]:
    """Version 0.3 tags a result with `kind`, where 1.0 nests it under that name."""
    kind = result.get("kind")
    return {_OLD_EVENTS.get(kind, kind): result} if kind else result


def text_of(holder: Mapping[str, Any] | None) -> str:
    parts = holder and (holder.get("parts") or holder.get("content"))  # the second: 0.3 over REST
    return "".join(part.get("text", "") for part in parts or ())


def _is_users(message: Mapping[str, Any]) -> bool:
    return str(message.get("role", "")).lower().endswith("user")


def status_item(status: Mapping[str, Any], run: str) -> Item:
    state = str(status.get("state", "")).lower().removeprefix("task_state_").replace("-", "_")
    if state in _ENDS:
        return Item("terminal", run=run, state=_ENDS[state])
    return Item("waiting" if state in _WAITS else "other", state, run=run)


def answer_of(task: Mapping[str, Any]) -> str:
    """An agent may answer in artifacts, in its last status, or in the history."""
    said = [message for message in task.get("history") or () if not _is_users(message)]
    return (
        "".join(map(text_of, task.get("artifacts") or ()))
        or text_of(task["status"].get("message"))
        or text_of(said[-1] if said else None)
    )


def task_items(task: Mapping[str, Any], sent: str | None = None) -> Iterator[Item]:
    """A server need not keep a task's messages. The task itself then stands for what was `sent`."""
    kept = [text_of(message) for message in task.get("history") or () if _is_users(message)]
    for text in kept or ([sent] if sent else []):
        yield Item("user", text, run=task["id"])
    if answer := answer_of(task):
        yield Item("assistant", answer, run=task["id"])
    yield status_item(task["status"], task["id"])


def event_items(event: Mapping[str, Any], run: str) -> Iterator[Item]:
    if task := event.get("task"):
        text, status = answer_of(task), task["status"]
    else:
        status = event.get("statusUpdate", {}).get("status")
        artifact = event.get("artifactUpdate", {}).get("artifact")
        text = text_of(artifact or event.get("message") or (status or {}).get("message"))
    if text:
        yield Item("delta", text, run=run)
    if status:
        yield status_item(status, run)
