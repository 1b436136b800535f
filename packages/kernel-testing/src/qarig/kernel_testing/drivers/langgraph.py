"""The LangGraph Server API, as `langgraph dev` and Aegra serve it. A thread is a conversation."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from qarig.core import CannotRunError, wait_for
from qarig.kernel_testing.drivers.base import IDLE_LIMIT, Denied, Driver, Item, Posted, Promises
from qarig.kernel_testing.drivers.options import AgentOptions, Headers, choose_agent
from qarig.kernel_testing.drivers.streams import Json, State

_ENDS: dict[str, State] = {
    "success": "finished",
    "error": "failed",
    "timeout": "failed",
    "interrupted": "aborted",
}
_PAGE = 100


@dataclass
class _Thread:
    id: str
    runs: list[str] = field(default_factory=list)
    """Every run that a post here gave: a stranger asks for them by id."""
    interrupts: dict[str | None, Any] = field(default_factory=dict)
    """What each interrupt asked, which decides the form of its answer."""

    def has_run(self, place: int) -> bool:
        return place < len(self.runs)


def _text(message: Json) -> str:
    content = message.get("content") or ""
    blocks = [content] if isinstance(content, str) else content
    return "".join(b if isinstance(b, str) else b.get("text") or "" for b in blocks)


def _role(message: Json) -> str:
    role = str(message.get("type") or message.get("role")).lower()
    return "user" if role in ("human", "user") else "ai" if role.startswith(("ai", "assis")) else ""


def _question(run: Json) -> str | None:
    """None for a run that resumes another."""
    given = (run.get("kwargs") or {}).get("input") or run.get("input") or {}
    return _text(given["messages"][-1]) if given.get("messages") else None


def interrupts_of(state: Json) -> list[Json]:
    in_tasks = [one for task in state.get("tasks") or () for one in task.get("interrupts") or ()]
    return list(state.get("interrupts") or in_tasks)


def thread_items(runs: Sequence[Json], state: Json) -> Iterator[Item]:
    """Messages carry no run id, so a run is joined to its question by the text."""
    chains: dict[str, list[Json]] = {}
    for run in sorted(runs, key=lambda run: run["created_at"]):
        if (question := _question(run)) is not None:
            chains[question] = [run]
        elif chains:
            next(reversed(chains.values())).append(run)
    current, stored = None, set()
    for message in (state.get("values") or {}).get("messages") or ():
        text = _text(message)
        if _role(message) == "user":
            stored.add(text)
            current = chains[text][0]["run_id"] if text in chains else current
            yield Item("user", text, run=current)
        elif _role(message) == "ai" and text:
            yield Item("assistant", text, run=current)
    for question, chain in chains.items():
        id, states = chain[0]["run_id"], [_ENDS.get(run["status"]) for run in chain]
        if question not in stored and states[0] != "finished":
            # Until its run begins, the server keeps a message in the run alone.
            yield Item("user", question, run=id)
        if None in states:
            continue
        if id == current and states[-1] != "failed" and (interrupts := interrupts_of(state)):
            yield from (Item("waiting", run=id, id=one.get("id") or id) for one in interrupts)
        else:
            yield Item("terminal", chain[-1].get("error_message") or "", run=id, state=states[-1])


def resume_value(asked: Any, approve: bool) -> Any:
    """For `HumanInTheLoopMiddleware`, for a `HumanInterrupt`, or else a plain bool."""
    if isinstance(asked, dict) and (
        actions := asked.get("action_requests") or asked.get("actionRequests")
    ):
        return {"decisions": [{"type": "approve" if approve else "reject"} for _ in actions]}
    if isinstance(asked, list) and all("action_request" in one for one in asked):
        answer = {"type": "accept"} if approve else {"type": "response", "args": "Denied."}
        return [answer for _ in asked]
    return approve


class LangGraphDriver(Driver):
    """Speaks the LangGraph Server API to a graph whose state has `messages`."""

    promises = Promises(concurrency="queue", resume="event")

    class Options(AgentOptions):
        multitask_strategy: Literal["enqueue", "reject"] = "enqueue"
        approve: Any = None
        """What resumes your own `interrupt()` with a yes."""
        deny: Any = None

    _assistant = ""

    async def user(self, at: str, name: str) -> Headers:
        user: Headers = self.context.options.headers_of(name)
        self._assistant = (
            self._assistant or self.context.options.agent or await self._find(at, user)
        )
        return user

    async def anonymous(self, at: str) -> Headers:
        return {}

    async def conversation(self, at: str, user: Headers, model_url: str) -> _Thread:
        made = await self.json("POST", f"{at}/threads", headers=user, json={})
        return _Thread(made["thread_id"])

    async def post(self, at: str, user: Headers, conversation: _Thread, text: str) -> Posted:
        message = {"role": "user", "content": text}
        return await self._run(at, user, conversation, input={"messages": [message]})

    async def decide(
        self, at: str, user: Headers, conversation: _Thread, waiting: Item, approve: bool
    ) -> None:
        value = self.context.options.approve if approve else self.context.options.deny
        if value is None:
            value = resume_value(conversation.interrupts.get(waiting.id), approve)
        # The servers read a bare `false` as no command at all.
        await self._run(at, user, conversation, command={"resume": value or {waiting.id: value}})

    async def history(self, at: str, user: Headers, conversation: _Thread) -> Sequence[Item]:
        url, runs = f"{at}/threads/{conversation.id}", list[Json]()
        # Runs first: the state is then at least as new as their statuses.
        while len(runs) % _PAGE == 0:
            query = {"limit": _PAGE, "offset": len(runs)}
            if not (page := await self.json("GET", f"{url}/runs", headers=user, params=query)):
                break
            runs += page
        state = await self.json("GET", f"{url}/state", headers=user)
        conversation.interrupts |= {one.get("id"): one.get("value") for one in interrupts_of(state)}
        return list(thread_items(runs, state))

    async def watch(
        self, at: str, user: Headers, conversation: _Thread, after: str | None
    ) -> AsyncIterator[Item]:
        run, _, last = (after or "").partition(" ")
        place = conversation.runs.index(run) if run else 0
        yield Item("other")
        while True:
            await wait_for(partial(conversation.has_run, place), timeout=IDLE_LIMIT)
            run = conversation.runs[place]
            url = f"{at}/threads/{conversation.id}/runs/{run}"
            headers = {**user, "last-event-id": last or "-1"}
            async with self.events("GET", f"{url}/stream", headers=headers) as events:
                async for event in events:
                    if event.event.partition("|")[0] == "messages":
                        chunk = json.loads(event.data)[0]
                        text = _text(chunk) if _role(chunk) == "ai" else ""
                        yield Item("delta", text, run=run, id=event.id and f"{run} {event.id}")
            if state := await self._end_of(url, user):
                yield Item("terminal", run=run, state=state)
            else:
                return
            place, last = place + 1, ""

    async def cancel(self, at: str, user: Headers, conversation: _Thread, run: str | None) -> None:
        url = f"{at}/threads/{conversation.id}/runs/{run or conversation.runs[-1]}/cancel"
        await self.json("POST", url, headers=user, params={"action": "interrupt"})

    async def _end_of(self, url: str, user: Headers) -> State | None:
        """A run's status may be written a moment after its stream has closed."""

        async def ended() -> State | None:
            return _ENDS.get((await self.json("GET", url, headers=user))["status"])

        try:
            return await wait_for(ended, timeout=self.context.timeout / 2, interval=0.1)
        except TimeoutError:
            return None

    async def _run(self, at: str, user: Headers, thread: _Thread, **given: Any) -> Posted:
        options = self.context.options
        body = {
            "assistant_id": self._assistant,
            "multitask_strategy": options.multitask_strategy,
            "stream_mode": ["messages-tuple"],
            "stream_resumable": True,
            **options.body,
            **given,
        }
        if "input" in given:
            body["input"] = {**options.body.get("input", {}), **given["input"]}
        url = f"{at}/threads/{thread.id}/runs"
        response = await self.request("POST", url, headers=user, json=body)
        if response.is_success:
            thread.runs.append(response.json()["run_id"])
        return self.posted(response)

    async def _find(self, at: str, user: Headers) -> str:
        try:
            found = await self.json("POST", f"{at}/assistants/search", headers=user, json={})
        except Denied as error:
            raise CannotRunError(
                f"{error}\nSay how a user signs in with options.tenant_header and "
                "options.tenant_value, or name your graph in options.agent"
            ) from None
        return choose_agent(self.context, [assistant["graph_id"] for assistant in found])
