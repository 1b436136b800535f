"""Any Agent2Agent server. A context is a conversation, and each message starts a task."""

import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx

from qarig.core import Section, Skip, wait_for
from qarig.kernel_testing.drivers import a2a_protocol as protocol
from qarig.kernel_testing.drivers.base import Denied, Driver, Item, Posted, Promises
from qarig.kernel_testing.kit.client import StepError, exchange, read_events

_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_NOT_OFFERED = {"UNSUPPORTED_OPERATION", "METHOD_NOT_FOUND", "-32004", "-32601", "405", "501"}
_NOT_YOURS = {"TASK_NOT_FOUND", "-32001", "401", "403", "404"}
_NOT_CANCELABLE = {"TASK_NOT_CANCELABLE", "-32002"}
_IDLE_LIMIT = 3600.0

Headers = dict[str, str]


@dataclass
class _Context:
    id: str
    tasks: list[str] = field(default_factory=list)
    """Every task that a post here gave, whoever posted: a stranger asks for them by id."""
    direct: list[tuple[Headers, Item]] = field(default_factory=list)
    """A server that answers with a message keeps no task to read back."""


def _reasons(status: int, body: Any) -> set[str]:
    """All the ways in which an answer names its error. Empty for a success."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return set() if status < 300 and isinstance(body, dict) else {str(status)}
    details = error.get("details") or error.get("data")
    named = [d.get("reason") for d in details if isinstance(d, dict)] if details else []
    return {str(reason) for reason in (status, error.get("code"), *named)}


def _body(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


class A2ADriver(Driver):
    """Speaks Agent2Agent 1.0 or 0.3, over REST or JSON-RPC."""

    promises = Promises(resume="snapshot")

    class Options(Section):
        tenant_header: str = "x-user-id"
        binding: Literal["rest", "jsonrpc"] | None = None
        """Unset, it is the first on the agent card."""

    _interface: protocol.Interface | None = None
    _lists: bool = True

    async def user(self, at: str, name: str) -> Headers:
        user = {self.context.options.tenant_header: name}
        self._interface = self._interface or await self._read_card(at, user)
        return user

    async def anonymous(self, at: str) -> Headers:
        return {}

    async def conversation(self, at: str, user: Headers, model_url: str) -> _Context:
        return _Context(str(uuid.uuid4()))

    async def post(self, at: str, user: Headers, conversation: _Context, text: str) -> Posted:
        assert self._interface
        params = self._interface.message(conversation.id, text)
        response = await self.request(**self._request(at, user, "send", params))
        if reasons := _reasons(response.status_code, _body(response)):
            refused: Posted = "denied" if reasons & _NOT_YOURS else "failed"
            return refused if response.is_success else self.posted(response)
        result = protocol.unwrapped(self._result(response, "send"))
        if task := result.get("task"):
            conversation.tasks.append(task["id"])
        else:
            run, answer = str(uuid.uuid4()), protocol.text_of(result.get("message"))
            ended = Item("terminal", run=run, state="finished")
            items = Item("user", text, run=run), Item("assistant", answer, run=run), ended
            conversation.direct += [(user, item) for item in items]
        return "accepted"

    async def history(self, at: str, user: Headers, conversation: _Context) -> Sequence[Item]:
        known = list(conversation.tasks)
        tasks = {task["id"]: task for task in await self._listed(at, user, conversation)}
        for task_id in (task_id for task_id in known if task_id not in tasks):
            with contextlib.suppress(Denied):
                tasks[task_id] = await self._call(at, user, "get", id=task_id)
        # A list is in order of last change, which says nothing of the order of the messages.
        order = {task_id: place for place, task_id in enumerate(known)}
        ordered = sorted(tasks.values(), key=lambda task: order.get(task["id"], len(order)))
        direct = [item for poster, item in conversation.direct if poster == user]
        return [*(item for task in ordered for item in protocol.task_items(task)), *direct]

    async def watch(
        self, at: str, user: Headers, conversation: _Context, after: str | None
    ) -> AsyncIterator[Item]:
        assert self._interface
        if not self._interface.streaming:
            raise Skip("the agent card says that the server does not stream")
        watched: set[str] = set()

        def unwatched() -> str | None:
            return next((task for task in conversation.tasks if task not in watched), None)

        yield Item("other")
        while True:
            task_id = await wait_for(unwatched, timeout=_IDLE_LIMIT)
            watched.add(task_id)
            async for item in self._subscribe(at, user, task_id):
                yield item

    async def cancel(self, at: str, user: Headers, conversation: _Context, run: str | None) -> None:
        if not (task_id := run or next(reversed(conversation.tasks), None)):
            raise Skip("the server starts no task that could be cancelled")
        response = await self.request(**self._request(at, user, "cancel", {"id": task_id}))
        assert self._interface
        # Version 0.3 gives no reason with the status.
        too_late = _NOT_CANCELABLE | {"409"} if self._interface.old else _NOT_CANCELABLE
        if not _reasons(response.status_code, _body(response)) & too_late:
            self._result(response, "cancel")

    async def _subscribe(self, at: str, user: Headers, task_id: str) -> AsyncIterator[Item]:
        request = self._request(at, user, "subscribe", {"id": task_id})
        async with exchange(**request, timeout=None) as response:
            if "event-stream" in response.headers.get("content-type", ""):
                reasons: set[str] = set()
                async for body in self._events(response):
                    if reasons := _reasons(200, body):
                        break
                    for item in protocol.event_items(
                        protocol.unwrapped(body.get("result", body)), task_id
                    ):
                        yield item
            else:
                self.context.observe((await response.aread()).decode("utf-8", "replace"))
                reasons = _reasons(response.status_code, _body(response))
        if not reasons:
            return
        # A task that has ended takes no subscriber. A client then reads it instead.
        task = await self._call(at, user, "get", id=task_id)
        if protocol.status_item(task["status"], task_id).kind == "terminal":
            for item in protocol.event_items({"task": task}, task_id):
                yield item
        elif reasons & _NOT_OFFERED or reasons == {"404"}:
            raise Skip("the server refuses to stream a running task")

    async def _events(self, response: httpx.Response) -> AsyncIterator[Any]:
        assert self._interface
        # Over REST, the SDK of version 0.3 refuses a subscriber by cutting the empty stream.
        may_refuse = self._interface.old and self._interface.binding == protocol.REST
        try:
            async for event in read_events(response, self.context.observe):
                may_refuse = False
                yield json.loads(event.data)
        except httpx.RemoteProtocolError:
            if not may_refuse:
                raise
            yield {"error": {}}

    async def _listed(self, at: str, user: Headers, conversation: _Context) -> list[Any]:
        assert self._interface
        tasks: list[Any] = []
        query = {"contextId": conversation.id, "includeArtifacts": True, "pageSize": 100}
        while self._lists and not self._interface.old:
            try:
                page = await self._call(at, user, "list", **query)
            except Skip:
                self._lists = False
                break
            tasks += page.get("tasks", ())
            if page.get("nextPageToken", "") in ("", query.get("pageToken")):
                break
            query["pageToken"] = page["nextPageToken"]
        return tasks

    async def _read_card(self, at: str, user: Headers) -> protocol.Interface:
        binding = {"rest": protocol.REST, "jsonrpc": protocol.JSONRPC}.get(
            self.context.options.binding
        )
        for path in _CARD_PATHS:
            response = await self.request("GET", at + path, headers=user)
            if response.is_success and isinstance(card := _body(response), dict):
                return protocol.Interface.of(card, binding)
        return protocol.Interface(binding or protocol.REST)

    def _request(self, at: str, user: Headers, operation: str, params: Any) -> dict[str, Any]:
        assert self._interface
        headers = {**user, "a2a-version": self._interface.version}
        return {**self._interface.request(at, operation, params), "headers": headers}

    async def _call(self, at: str, user: Headers, operation: str, **params: Any) -> Any:
        response = await self.request(**self._request(at, user, operation, params))
        return self._result(response, operation)

    def _result(self, response: httpx.Response, operation: str) -> Any:
        reasons = _reasons(response.status_code, body := _body(response))
        if not reasons:
            return body["result"] if "jsonrpc" in body else body
        # A 404 that names no task comes from a router that lacks the route.
        no_route = reasons == {"404"} and operation in ("list", "cancel")
        if reasons & _NOT_OFFERED or no_route:
            raise Skip(f"the server refuses the operation {operation!r}")
        error = StepError(f"the operation {operation!r}", response)
        raise Denied(str(error)) if reasons & _NOT_YOURS else error
