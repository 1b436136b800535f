"""The four dialects: where a request goes, how it is signed, and who reads the answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from qarig.model_conformance.protocol import (
    chat,
    chat_request,
    gemini,
    gemini_request,
    messages,
    messages_request,
    responses,
    responses_request,
)
from qarig.model_conformance.protocol.parser import ResponseParser, obj, objs, string
from qarig.model_conformance.protocol.request import EndpointRequest, Json

Api = Literal["chat", "responses", "messages", "gemini"]

_VERSION = re.compile(r"/v1(?:beta1?|alpha)?$")
_ROUTE = re.compile(r"/(?:chat/completions|responses|messages)$")
_WINDOW_FIELDS = ("max_input_tokens", "inputTokenLimit", "max_model_len", "context_length", "n_ctx")


@dataclass(frozen=True)
class Dialect:
    name: Api
    route: str
    encode: Callable[[EndpointRequest], Json]
    parser: Callable[[EndpointRequest], ResponseParser]
    conversation_field: str

    def base(self, url: str, prefix: str | None = None) -> str:
        """The URL up to the routes. A user's URL works with or without `/v1` and the route."""
        url = _ROUTE.sub("", url.rstrip("/"))
        if prefix is not None:
            return f"{url}/{prefix.strip('/')}".rstrip("/")
        if url.endswith("/openai") and "/v1" in url:
            return url
        return _VERSION.sub("", url) + ("/v1beta" if self.name == "gemini" else "/v1")

    def path(self, request: EndpointRequest) -> str:
        method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return self.route.format(model=quote(request.model, safe="/"), method=method)

    def headers(self, key: str | None) -> dict[str, str]:
        name = {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(self.name, "authorization")
        headers = {name: f"Bearer {key}" if name == "authorization" else key} if key else {}
        return headers | ({"anthropic-version": "2023-06-01"} if self.name == "messages" else {})

    def listed_models(self, body: object) -> dict[str, int | None]:
        """The names in a model list, each with its context window where the list gives one."""
        found = {}
        for entry in objs(obj(body).get("data") or obj(body).get("models")):
            name = string(entry.get("id")) or string(entry.get("name")).removeprefix("models/")
            sizes = [(entry | obj(entry.get("meta"))).get(field) for field in _WINDOW_FIELDS]
            found[name] = next((size for size in sizes if type(size) is int and size > 0), None)
        return {name: size for name, size in found.items() if name}


DIALECTS: dict[Api, Dialect] = {
    dialect.name: dialect
    for dialect in (
        Dialect("chat", "/chat/completions", chat_request.encode, chat.ChatParser, "messages"),
        Dialect(
            "responses", "/responses", responses_request.encode, responses.ResponsesParser, "input"
        ),
        Dialect(
            "messages", "/messages", messages_request.encode, messages.MessagesParser, "messages"
        ),
        Dialect(
            "gemini",
            "/models/{model}:{method}",
            gemini_request.encode,
            gemini.GeminiParser,
            "contents",
        ),
    )
}
