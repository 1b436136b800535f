"""The chat's server. A cookie tells its users apart, and all is kept in memory."""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from qarig.reference.tutor.model import Model, ModelError

Message = dict[str, str]

_REMEMBERED = 9


@dataclass
class Chat:
    owner: str
    messages: list[Message] = field(default_factory=list)


class Chats:
    def __init__(self) -> None:
        self.model = Model()
        self.chats: dict[str, Chat] = {}

    def of(self, user: str) -> dict[str, Chat]:
        return {key: chat for key, chat in self.chats.items() if chat.owner == user}

    def read(self, user: str, key: str) -> list[Message]:
        return chat.messages if (chat := self.of(user).get(key)) else []

    def add_question(self, chat: Chat, text: str, keep: int | None) -> None:
        """`keep` is how many messages stay, where a turn is edited or made anew."""
        chat.messages = [*chat.messages[:keep], {"role": "user", "content": text}]

    def prompt(self, chat: Chat) -> list[Message]:
        return [message for message in chat.messages if message["content"]][-_REMEMBERED:]

    def words(self, prompt: list[Message]) -> AsyncIterator[str]:
        return self.model.stream(prompt)

    async def reply(self, chat: Chat) -> AsyncIterator[Message]:
        prompt, answer = self.prompt(chat), {"role": "assistant", "content": ""}
        chat.messages.append(answer)
        try:
            async for text in self.words(prompt):
                answer["content"] += text
                yield {"text": text}
        except ModelError:
            yield {"error": "The model did not finish its reply."}


def create_app(chats: Chats, patch: str = "") -> Starlette:
    """`patch` is a script that runs before the page starts."""
    html = (Path(__file__).parent / "page.html").read_text("utf-8").replace("/* patch */", patch)

    def user(request: Request) -> str:
        return request.cookies.get("user", "")

    async def page(request: Request) -> Response:
        response = HTMLResponse(html)
        response.set_cookie("user", user(request) or secrets.token_hex(16), httponly=True)
        return response

    async def titles(request: Request) -> Response:
        mine = [(key, chat) for key, chat in chats.of(user(request)).items() if chat.messages]
        return JSONResponse({key: chat.messages[0]["content"] for key, chat in mine})

    async def read(request: Request) -> Response:
        return JSONResponse(chats.read(user(request), request.path_params["key"]))

    async def ask(request: Request) -> Response:
        body = await request.json()
        chat = chats.chats.setdefault(request.path_params["key"], Chat(user(request)))
        if chat.owner != user(request):
            return Response(status_code=403)
        chats.add_question(chat, body["text"], body.get("keep"))
        return StreamingResponse(json.dumps(event) + "\n" async for event in chats.reply(chat))

    return Starlette(
        routes=[
            Route("/", page),
            Route("/api/chats", titles),
            Route("/api/chats/{key}", read),
            Route("/api/chats/{key}", ask, methods=["POST"]),
        ]
    )
