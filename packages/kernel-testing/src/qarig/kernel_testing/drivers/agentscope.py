"""AgentScope's agent service (`agentscope.app.create_app`)."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from qarig.core import Section
from qarig.kernel_testing.drivers.base import Driver, Item, Posted, Promises

_STATES: dict[str, Any] = {"completed": "finished", "interrupted": "aborted"}
_ASKS_A_PERSON = ("REQUIRE_USER_CONFIRM", "REQUIRE_EXTERNAL_EXECUTION")

Headers = dict[str, str]


@dataclass(frozen=True)
class _Session:
    id: str
    agent: str


def _terminal(record: dict[str, Any], run: str) -> Item:
    state = _STATES.get(record["finished_reason"], "failed")
    return Item("terminal", (record.get("error") or {}).get("message", ""), run=run, state=state)


def _stored(message: dict[str, Any]) -> Iterator[Item]:
    """One assistant message holds a whole run: its text, its tool calls and how it ended."""
    blocks = message["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    if message["role"] != "assistant":
        yield Item("user" if message["role"] == "user" else "other", text)
        return
    if text:
        yield Item("assistant", text, run=message["id"])
    if message.get("finished_reason"):
        yield _terminal(message, message["id"])
    elif any(block.get("state") in ("asking", "submitted") for block in blocks):
        yield Item("waiting", run=message["id"])


def _streamed(event: dict[str, Any]) -> Item:
    run = event.get("reply_id")
    if event["type"] == "TEXT_BLOCK_DELTA":
        return Item("delta", event["delta"], run=run)
    if event["type"] == "REPLY_END":
        return _terminal(event, event["reply_id"])
    return Item("waiting" if event["type"] in _ASKS_A_PERSON else "other", event["type"], run=run)


class AgentScopeDriver(Driver):
    """Speaks to AgentScope's agent service."""

    promises = Promises(auth=True, concurrency="reject", resume="checkpoint")
    stores = ("redis",)

    class Options(Section):
        tenant_header: str = "x-user-id"
        model: str = "fake-model"

    async def user(self, at: str, name: str) -> Headers:
        return {self.context.options.tenant_header: name}

    async def anonymous(self, at: str) -> Headers:
        return {}

    async def conversation(self, at: str, user: Headers, model_url: str) -> _Session:
        async def create(path: str, **body: Any) -> Any:
            return await self.json("POST", f"{at}/{path}/", headers=user, json=body)

        kind = {"type": "openai_credential"}
        key = {"api_key": self.context.model_key, "base_url": model_url}
        credential = await create("credential", data=kind | key)
        agent = (await create("agent", name="qarig"))["agent_id"]
        model = {"model": self.context.options.model, "parameters": {}}
        # A session without a name would ask the model for a title.
        session = await create(
            "sessions", agent_id=agent, name="qarig", chat_model_config=kind | credential | model
        )
        return _Session(session["session_id"], agent)

    async def post(self, at: str, user: Headers, conversation: _Session, text: str) -> Posted:
        message = {"name": "user", "role": "user", "content": [{"type": "text", "text": text}]}
        body = {"agent_id": conversation.agent, "session_id": conversation.id, "input": message}
        return self.posted(await self.request("POST", f"{at}/chat/", headers=user, json=body))

    async def history(self, at: str, user: Headers, conversation: _Session) -> Sequence[Item]:
        page = await self.json("GET", **_call(at, user, conversation, "messages", limit=200))
        messages, cursor = page["messages"], page.get("event_cursor")
        while page["has_more"] and page["messages"]:
            older = _call(at, user, conversation, "messages", limit=200, before=messages[0]["id"])
            page = await self.json("GET", **older)
            messages = page["messages"] + messages
        items = [item for message in messages for item in _stored(message)]
        return [*items, Item("other", "checkpoint", id=cursor)] if cursor else items

    async def watch(
        self, at: str, user: Headers, conversation: _Session, after: str | None
    ) -> AsyncIterator[Item]:
        call = _call(at, user, conversation, "stream", **({"after": after} if after else {}))
        async with self.events("GET", **call) as events:
            yield Item("other")
            async for event in events:
                yield _streamed(json.loads(event.data))

    async def cancel(self, at: str, user: Headers, conversation: _Session, run: str | None) -> None:
        await self.json("POST", **_call(at, user, conversation, "interrupt"))


def _call(at: str, user: Headers, session: _Session, path: str, **query: object) -> dict[str, Any]:
    url = f"{at}/sessions/{session.id}/{path}"
    return {"url": url, "headers": user, "params": {"agent_id": session.agent, **query}}
