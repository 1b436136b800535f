"""The reference protocol. A server may lack the routes for history, cancel, decisions and keys."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from qarig.core import CannotRunError, Section, Skip
from qarig.kernel_testing.drivers.base import Driver, Item, Posted, Promises
from qarig.kernel_testing.kit import steps
from qarig.kernel_testing.kit.client import KernelClient, StepError
from qarig.kernel_testing.kit.rows import TERMINAL_EVENTS, create_local_account
from qarig.kernel_testing.stores.connections import LOST

_NO_ROUTE = (404, 405)
_REPLAY_SILENCE = 0.03
"""The share of `timeout` after which a silent stream counts as replayed to its end."""
_KINDS = {
    "user_message": "user",
    "assistant_message": "assistant",
    "text_delta": "delta",
    "approval_requested": "waiting",
    **dict.fromkeys(TERMINAL_EVENTS, "terminal"),
}


class _ObservedClient(KernelClient):
    observe: Callable[[str], object]

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = await super().request(method, path, **options)
        self.observe(response.text)
        return response


@dataclass
class _User:
    client: KernelClient
    org: str = ""
    csrf: bool = True
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Conversation:
    path: str
    lists_events: bool
    cancels: bool
    denies: bool
    calls: dict[int | None, str] = field(default_factory=dict)
    """The call that each `approval_requested` is about, by its seq."""

    def item(self, event: dict[str, Any], seq: int) -> Item:
        if event["type"] == "approval_requested":
            payload = event.get("payload") or {}
            self.calls[seq] = payload.get("call_id") or payload.get("callId", "")
        return _item(event, seq)


def _item(event: dict[str, Any], seq: int) -> Item:
    kind: Any = _KINDS.get(event["type"], "other")
    state: Any = TERMINAL_EVENTS.get(event["type"])
    payload = event.get("payload") or {}
    text = event["type"] if kind == "other" else payload.get("text", "")
    text = payload.get("error", "") if kind == "terminal" else text
    return Item(kind, str(text), run=event.get("runId"), id=str(seq), seq=seq, state=state)


class ReferenceDriver(Driver):
    """Speaks the reference protocol."""

    promises = Promises(
        auth=True,
        csrf=True,
        concurrency="queue",
        gapless_seq=True,
        resume="event",
        recovery=10,
        channel=True,
    )

    class Options(Section):
        csrf_header: str = "x-capybara-csrf"
        prefix: str = "/api/v1"
        provider: str = "openai"
        model: str = "fake-model"

    async def user(self, at: str, name: str) -> _User:
        if not self.context.database_url:
            raise CannotRunError(
                "the reference driver makes its accounts in the server's database: "
                "set QA_KERNEL_DATABASE_URL"
            )
        try:
            await create_local_account(self.context.database_url, name)
        except LOST as error:
            raise CannotRunError(
                f"cannot make an account: {error}. Does the server speak the reference protocol? "
                "If not, choose a --driver"
            ) from None
        user = await self.anonymous(at)
        await steps.login(user.client, name)
        user.org = await steps.create_org(user.client, name=name)
        return user

    async def anonymous(self, at: str) -> _User:
        options = self.context.options
        client = _ObservedClient(at, prefix=options.prefix, csrf_header=options.csrf_header)
        client.observe = self.context.observe
        return _User(client)

    async def without_csrf(self, at: str, user: _User) -> _User:
        return replace(user, csrf=False)

    async def tool(self, at: str, user: _User, url: str) -> str:
        user.tools["take_note"] = {"url": url, "description": "Stores a note."}
        return "take_note"

    async def approval_tool(self, at: str, user: _User, url: str) -> str:
        name = self.context.approval_tool or "send_note"
        user.tools[name] = {"url": url, "description": "Sends a note.", "approval": True}
        return name

    async def conversation(self, at: str, user: _User, model_url: str) -> _Conversation:
        client, options = user.client.at(at), self.context.options
        key = {"baseUrl": model_url, "apiKey": self.context.model_key}
        path = f"orgs/{user.org}/model-providers/{options.provider}"
        await self._has_route("PUT", at, user, path, json=key)
        tools = [{"name": name, **tool} for name, tool in user.tools.items()]
        agent = await steps.create_agent(
            client, user.org, provider=options.provider, model=options.model, tools=tools
        )
        conversation = await steps.create_conversation(client, user.org, agent)
        path = f"orgs/{user.org}/conversations/{conversation}"
        lists_events = await self._has_route("GET", at, user, f"{path}/events")
        cancels = await self._has_route("POST", at, user, f"{path}/cancel", json={})
        asks = any(tool.get("approval") for tool in tools)
        if asks and not await self._has_route("POST", at, user, f"{path}/approvals", json={}):
            raise Skip("the server has no route POST conversations/{id}/approvals")
        denies = asks and await self._has_route("POST", at, user, f"{path}/denials", json={})
        return _Conversation(path, lists_events, cancels, denies)

    async def post(self, at: str, user: _User, conversation: _Conversation, text: str) -> Posted:
        call = self._call(at, user, f"{conversation.path}/messages")
        return self.posted(await self.request("POST", **call, json={"text": text}))

    async def history(self, at: str, user: _User, conversation: _Conversation) -> Sequence[Item]:
        if conversation.lists_events:
            body = await self.json("GET", **self._call(at, user, f"{conversation.path}/events"))
            return [conversation.item(event, event["seq"]) for event in body["events"]]
        items: list[Item] = []
        quiet = max(_REPLAY_SILENCE * self.context.timeout, 0.3)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as silence:
                async for item in self.watch(at, user, conversation, None):
                    silence.reschedule(asyncio.get_running_loop().time() + quiet)
                    items += [item] if item.seq is not None else []
        return items

    async def watch(
        self, at: str, user: _User, conversation: _Conversation, after: str | None
    ) -> AsyncIterator[Item]:
        # As a browser reconnects: the URL keeps its first `after`, and the header wins.
        call = self._call(at, user, f"{conversation.path}/stream?after=0")
        call["headers"] |= {"last-event-id": after} if after else {}
        async with self.events("GET", **call) as events:
            yield Item("other")
            async for event in events:
                told = {"type": event.event, **json.loads(event.data)}
                yield conversation.item(told, int(event.id))

    async def cancel(
        self, at: str, user: _User, conversation: _Conversation, run: str | None
    ) -> None:
        if not conversation.cancels:
            raise Skip("the server has no route POST conversations/{id}/cancel")
        call = self._call(at, user, f"{conversation.path}/cancel")
        await self.json("POST", **call, json={"runId": run})

    async def decide(
        self, at: str, user: _User, conversation: _Conversation, waiting: Item, approve: bool
    ) -> None:
        if not approve and not conversation.denies:
            raise Skip("the server has no route POST conversations/{id}/denials")
        call = self._call(at, user, f"{conversation.path}/{'approvals' if approve else 'denials'}")
        await self.json("POST", **call, json={"callId": conversation.calls[waiting.seq]})

    def _call(self, at: str, user: _User, path: str) -> dict[str, Any]:
        headers = {user.client.csrf_header: "1"} if user.csrf else {}
        url = f"{at}{user.client.prefix}/{path}"
        return {"url": url, "headers": headers, "jar": user.client.cookies}

    async def _has_route(self, method: str, at: str, user: _User, path: str, **body: Any) -> bool:
        response = await self.request(method, **self._call(at, user, path), **body)
        if response.is_server_error:
            raise StepError("the driver", response)
        return response.status_code not in _NO_ROUTE
