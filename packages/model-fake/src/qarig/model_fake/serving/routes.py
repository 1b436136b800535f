"""Which dialect and action a path stands for, at the vendors, Azure, Vertex and Bedrock."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from qarig.model_fake.dialects.bedrock import CONVERSE, INVOKE
from qarig.model_fake.dialects.chat import CHAT
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.gemini import GEMINI
from qarig.model_fake.dialects.messages import MESSAGES
from qarig.model_fake.dialects.responses import RESPONSES

Action = Literal["generate", "count", "embed", "moderate", "compact", "store", "models"]
JOURNALED = ("generate", "embed", "moderate")


class Route(NamedTuple):
    action: Action
    dialect: Dialect
    model: str | None = None
    """Where the path names it."""
    stream: bool | None = None
    """Where the path decides it."""


_PROJECT = r"(?:/projects/[^/]+/locations/[^/]+)"
_VERSION = r"/v1(?:alpha|beta1?)?"
_OPENAI = (
    rf"(?:/v1|/openai(?:/v1)?|/openai/deployments/(?P<model>[^/]+)|/v1beta/openai"
    rf"|{_VERSION}{_PROJECT}/endpoints/openapi)?"
)
_GOOGLE = rf"{_VERSION}(?:{_PROJECT}?/publishers/google)?/models"
_ANTHROPIC_ON_VERTEX = rf"(?:{_VERSION})?{_PROJECT}/publishers/anthropic/models"
_POST: list[tuple[str, Route]] = [
    (rf"{_OPENAI}/chat/completions", Route("generate", CHAT)),
    (rf"{_OPENAI}/responses", Route("generate", RESPONSES)),
    (rf"{_OPENAI}/responses/input_tokens", Route("count", RESPONSES)),
    (rf"{_OPENAI}/embeddings", Route("embed", CHAT)),
    (rf"{_OPENAI}/moderations", Route("moderate", CHAT)),
    (rf"{_OPENAI}/responses/compact", Route("compact", RESPONSES)),
    (r"(?:/anthropic)?(?:/v1)?/messages", Route("generate", MESSAGES)),
    (r"(?:/anthropic)?(?:/v1)?/messages/count_tokens", Route("count", MESSAGES)),
    (rf"{_ANTHROPIC_ON_VERTEX}/count-tokens:rawPredict", Route("count", MESSAGES)),
    (
        rf"{_ANTHROPIC_ON_VERTEX}/(?P<model>.+):(?:raw|streamRaw)Predict",
        Route("generate", MESSAGES),
    ),
    (rf"{_GOOGLE}/(?P<model>.+):generateContent", Route("generate", GEMINI, stream=False)),
    (rf"{_GOOGLE}/(?P<model>.+):streamGenerateContent", Route("generate", GEMINI, stream=True)),
    (rf"{_GOOGLE}/(?P<model>.+):countTokens", Route("count", GEMINI, stream=False)),
    (rf"{_GOOGLE}/(?P<model>.+):(?:embedContent|batchEmbedContents)", Route("embed", GEMINI)),
    (r"/model/(?P<model>.+)/converse", Route("generate", CONVERSE, stream=False)),
    (r"/model/(?P<model>.+)/converse-stream", Route("generate", CONVERSE, stream=True)),
    (r"/model/(?P<model>.+)/invoke", Route("generate", INVOKE, stream=False)),
    (r"/model/(?P<model>.+)/invoke-with-response-stream", Route("generate", INVOKE, stream=True)),
]
STORE = re.compile(
    rf"{_OPENAI}/(?P<rest>responses/[^/]+(?:/input_items)?"
    r"|conversations(?:/[^/]+(?:/items(?:/[^/]+)?)?)?)"
)
_MODELS = re.compile(rf"(?:{_GOOGLE}|(?:/openai|/v1beta/openai)?(?:/v1)?/models)(?:/(.+))?")


def guess_dialect(path: str, headers: dict[str, str]) -> Dialect:
    """For the routes that the vendors share, and for the shape of a 404."""
    if "anthropic-version" in headers or "x-api-key" in headers:
        return MESSAGES
    google = path.startswith(("/v1beta", "/v1alpha")) and "/openai" not in path
    return GEMINI if google or "x-goog-api-key" in headers else CHAT


@lru_cache(maxsize=256)
def _post_route(path: str) -> Route | None:
    for pattern, route in _POST:
        if match := re.fullmatch(pattern, path):
            return route._replace(model=match.groupdict().get("model"))
    return None


def find_route(method: str, path: str, headers: dict[str, str]) -> Route | None:
    if method == "POST" and (route := _post_route(path)):
        return route
    if match := STORE.fullmatch(path):
        kind, _, name = match["rest"].partition("/")
        allowed = ("GET", "DELETE") * bool(name) + ("POST",) * (kind == "conversations")
        return Route("store", RESPONSES) if method in allowed else None
    if method == "GET" and (match := _MODELS.fullmatch(path)):
        return Route("models", guess_dialect(path, headers), match[1])
    return None
