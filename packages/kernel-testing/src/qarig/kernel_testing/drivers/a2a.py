"""Any Agent2Agent server. A context is a conversation, and each message starts a task."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx

from qarig.core import Section, Skip, wait_for
from qarig.kernel_testing.drivers import a2a_protocol as protocol
from qarig.kernel_testing.drivers.base import IDLE_LIMIT, Denied, Driver, Item, Posted, Promises
from qarig.kernel_testing.kit.client import StepError, exchange, read_events

_NOT_OFFERED = {"UNSUPPORTED_OPERATION", "METHOD_NOT_FOUND", "-32004", "-32601", "405", "501"}
_NOT_YOURS = {"TASK_NOT_FOUND", "-32001", "401", "403", "404"}
_NOT_CANCELABLE = {"TASK_NOT_CANCELABLE", "-32002"}
_HISTORY = {"historyLength": 100}
"""Without it, some servers give no history at all."""

Headers = dict[str, str]


@dataclass
class _Context:
    id: str | None
    """None until a server that makes its own ids has made one."""
    tasks: dict[str, str] = field(default_factory=dict)
    """Every task that a post here gave, with its text: a stranger asks for them by id."""
    naming: asyncio.Lock = field(default_factory=asyncio.Lock)
    direct: list[tuple[Headers, Item]] = field(default_factory=list)
    """A server that answers with a message keeps no task to read back."""


def _reasons(status: int, body: Any) -> set[str]:
    """All the ways in which an answer names its error. Empty for a success."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return set() if status < 300 and isinstance(body, dict) else {str(status)}
    details = error.get("details") or error.get("data")
    listed = details if isinstance(details, list) else [details]
    named = [
        detail["reason"] for detail in listed if isinstance(detail, dict) and "reason" in detail
    ]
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
    _takes_our_ids: bool | None = None
    """Whether a client may make up a `contextId`. The first message shows it."""

    async def user(self, at: str, name: str) -> Headers:
        user = {self.context.options.tenant_header: name}
        self._interface = self._interface or await self._read_card(at, user)
        return user

    async def anonymous(self, at: str) -> Headers:
        return {}

    async def conversation(self, at: str, user: Headers, model_url: str) -> _Context:
        return _Context(None if self._takes_our_ids is False else str(uuid.uuid4()))

    async def post(self, at: str, user: Headers, conversation: _Context, text: str) -> Posted:
        if conversation.id is None:
            async with conversation.naming:
                return await self._send(at, user, conversation, conversation.id, text)
        posted = await self._send(at, user, conversation, conversation.id, text)
        if posted == "accepted" and self._takes_our_ids is None:
            self._takes_our_ids = True
        elif posted in ("denied", "failed") and not (self._takes_our_ids or conversation.tasks):
            posted = await self._send(at, user, conversation, None, text)
            self._takes_our_ids = False if posted == "accepted" else self._takes_our_ids
        return posted

    async def _send(
        self, at: str, user: Headers, conversation: _Context, context: str | None, text: str
    ) -> Posted:
        assert self._interface
        params = self._interface.message(context, text)
        response = await self.request(**self._request(at, user, "send", params))
        if reasons := _reasons(response.status_code, _body(response)):
            refused: Posted = "denied" if reasons & _NOT_YOURS else "failed"
            return refused if response.is_success else self.posted(response)
        result = protocol.unwrapped(self._result(response, "send"))
        if not conversation.tasks and not conversation.direct:
            made = result.get("task") or result.get("message") or {}
            conversation.id = made.get("contextId") or context
        if task := result.get("task"):
            conversation.tasks[task["id"]] = text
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
                tasks[task_id] = await self._call(at, user, "get", id=task_id, **_HISTORY)
        # A list is in order of last change, which says nothing of the order of the messages.
        order = {task_id: place for place, task_id in enumerate(known)}
        ordered = sorted(tasks.values(), key=lambda task: order.get(task["id"], len(order)))
        direct = [item for poster, item in conversation.direct if poster == user]
        stored = (protocol.task_items(task, conversation.tasks.get(task["id"])) for task in ordered)
        return [*(item for items in stored for item in items), *direct]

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
            task_id = await wait_for(unwatched, timeout=IDLE_LIMIT)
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
        async with contextlib.AsyncExitStack() as stack:
            response = await stack.enter_async_context(exchange(**request, timeout=None))
            if response.status_code in (404, 405) and request["url"].endswith(":subscribe"):
                # The specification's prose has POST here, and its normative proto has GET.
                other = "GET" if request["method"] == "POST" else "POST"
                again = exchange(other, request["url"], headers=request["headers"], timeout=None)
                response = await stack.enter_async_context(again)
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
        task = await self._call(at, user, "get", id=task_id, **_HISTORY)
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
        query = {
            "contextId": conversation.id,
            "includeArtifacts": True,
            "pageSize": 100,
            **_HISTORY,
        }
        known_to_server = conversation.tasks or self._takes_our_ids
        while self._lists and known_to_server and not self._interface.old:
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
        for path in protocol.CARD_PATHS:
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
