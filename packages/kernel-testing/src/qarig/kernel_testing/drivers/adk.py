"""The API server of Google's Agent Development Kit. A session is a conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from qarig.kernel_testing.drivers.base import Item, Posted, Promises
from qarig.kernel_testing.drivers.in_request import Chat, InRequestDriver, RunRequest
from qarig.kernel_testing.drivers.options import AgentOptions, Headers, choose_agent
from qarig.kernel_testing.drivers.streams import Json, StreamReader

_CONFIRMATION = "adk_request_confirmation"


def _parts(event: Json) -> list[Json]:
    return list((event.get("content") or {}).get("parts") or ())


def _text(event: Json) -> str:
    return "".join(part.get("text") or "" for part in _parts(event) if not part.get("thought"))


def _confirmations(event: Json, kind: str) -> list[str]:
    found = (part.get(kind) or {} for part in _parts(event))
    return [one["id"] for one in found if one.get("name") == _CONFIRMATION]


class _Reader(StreamReader):
    """The stream has no last event: a run has finished if it closes without an error."""

    _streamed = False

    def read(self, event: Json) -> str | None:
        if error := event.get("error") or event.get("errorCode"):
            self.state, self.error = "failed", str(event.get("errorMessage") or error)
        elif _text(event):
            self.state, self.error = None, ""
        self.approvals += _confirmations(event, "functionCall")
        # The event after the partial ones repeats their text.
        repeats = self._streamed and not event.get("partial")
        self._streamed = bool(event.get("partial"))
        return None if repeats else _text(event)

    def close(self) -> None:
        self.state = self.state or "finished"


@dataclass(frozen=True)
class _Run:
    """What the client knew of a run before it read the session."""

    id: str
    text: str
    ends: list[list[Item]]
    """Of the message's request, and of each decision's."""


def session_items(events: Sequence[Json], runs: Sequence[_Run]) -> Iterator[Item]:
    """The session has the messages and the approvals. Only a request tells that its run is over."""
    by_text = {run.text: run.id for run in runs}
    run_of: dict[str, str] = {}
    asked: dict[str, str] = {}
    stored: list[Item] = []
    answered: set[str] = set()
    for event in events:
        invocation, text = str(event.get("invocationId", "")), _text(event)
        if event.get("author") == "user" and text:
            run_of[invocation] = by_text.get(text, invocation)
        for id in _confirmations(event, "functionResponse"):
            answered.add(id)
            run_of[invocation] = asked.get(id, invocation)
        run = run_of.get(invocation, invocation)
        asked |= dict.fromkeys(_confirmations(event, "functionCall"), run)
        if text and not event.get("partial"):
            stored.append(
                Item("user" if event.get("author") == "user" else "assistant", text, run=run)
            )
    yield from stored
    for known in (known for known in runs if all(known.ends)):
        ends = [item for end in known.ends for item in end if item.kind == "terminal"]
        waiting = [id for id, run in asked.items() if run == known.id and id not in answered]
        end = next((end for end in ends if end.state == "finished"), ends[0] if ends else None)
        if end and end.state != "finished" and all(item.run != known.id for item in stored):
            # The status 200 comes before the message is stored, so the error is the real answer.
            yield Item("user", known.text, run=known.id)
        yield from [Item("waiting", run=known.id, id=id) for id in waiting] or (
            [end] if end else []
        )


class AdkDriver(InRequestDriver):
    """Speaks to `adk api_server`, `adk web` and apps from `get_fast_api_app`."""

    promises = Promises(run_in_request=True)
    Options = AgentOptions
    _app = ""

    async def user(self, at: str, name: str) -> Headers:
        user: Headers = self.context.options.headers_of(name) | {"x-qa-user": name}
        if not self._app:
            offered = await self.json("GET", f"{at}/list-apps", headers=user)
            self._app = choose_agent(self.context, offered)
        return user

    async def conversation(self, at: str, user: Headers, model_url: str) -> Chat:
        return Chat(
            (await self.json("POST", self._sessions(at, user), headers=user, json={}))["id"]
        )

    async def post(self, at: str, user: Headers, conversation: Chat, text: str) -> Posted:
        return await self._run(at, conversation, RunRequest(user, _Reader(), text), {"text": text})

    async def decide(
        self, at: str, user: Headers, conversation: Chat, waiting: Item, approve: bool
    ) -> None:
        answer = {"id": waiting.id, "name": _CONFIRMATION, "response": {"confirmed": approve}}
        request = RunRequest(user, _Reader(), run=str(waiting.run))
        await self._run(at, conversation, request, {"functionResponse": answer})

    async def history(self, at: str, user: Headers, conversation: Chat) -> Sequence[Item]:
        requests = conversation.requests_of(user)
        runs = [
            _Run(first.run, first.text, [one.end for one in requests if one.run == first.run])
            for first in requests
            if first.text is not None
        ]
        url = f"{self._sessions(at, user)}/{quote(conversation.id, safe='')}"
        return list(session_items((await self.json("GET", url, headers=user))["events"], runs))

    def _sessions(self, at: str, user: Headers) -> str:
        return f"{at}/apps/{quote(self._app, safe='')}/users/{_name(user)}/sessions"

    async def _run(self, at: str, chat: Chat, request: RunRequest, part: Json) -> Posted:
        body = {"appName": self._app, "userId": _name(request.user), "sessionId": chat.id}
        message = {"streaming": True, "newMessage": {"role": "user", "parts": [part]}}
        return await self.start(chat, request, f"{at}/run_sse", {**body, **message})


def _name(user: Headers) -> str:
    return user.get("x-qa-user", "anonymous")
