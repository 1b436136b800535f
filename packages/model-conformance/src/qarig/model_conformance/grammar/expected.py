"""What a generated request holds, and so what must arrive."""

from dataclasses import dataclass, field
from typing import Literal

from qarig.model_conformance.protocol.request import Json

Place = Literal[
    "system", "later system", "user", "assistant", "thinking", "call", "result", "tool", "schema"
]
Kind = Literal["text", "image", "PDF", "text document"]
EVERY_UPSTREAM = "chat responses messages gemini bedrock"

_NAMES: dict[Place, str] = {
    "system": "system text",
    "later system": "system text inside the conversation",
    "user": "the user's text",
    "assistant": "the assistant's earlier text",
    "thinking": "earlier thinking",
    "call": "an earlier call's input",
    "result": "a tool's result",
    "tool": "a tool's description",
    "schema": "a part of a tool's schema",
}


@dataclass
class Marker:
    """A piece of content that occurs once in its request."""

    word: str
    """What the fake model reads in it: a made-up word, or an image's colour."""
    sent: str
    """The whole text, or the data in base64."""
    place: Place
    kind: Kind = "text"
    counted: bool = True
    """It must add to the prompt's token count."""
    native: bool = False
    """Other dialects have no place for it."""
    answers: str = ""
    """In a result: the word in its call's input."""
    turn: int = 0
    offset: int = 0

    def __str__(self) -> str:
        if self.kind == "text":
            return _NAMES[self.place]
        return f"the {self.kind}" + " in a tool's result" * (self.place == "result")


@dataclass(frozen=True)
class Setting:
    """A key with its value, which may stand at any depth and in camel case."""

    keys: tuple[str, ...]
    value: object
    upstreams: str
    """The dialects that have it."""
    beside: str = ""
    """A word in the object that must hold it."""


@dataclass(frozen=True)
class Meaning:
    """An attribute of the fake's `Request`, which every dialect spells in its own way."""

    attribute: str
    values: tuple[object, ...]
    upstreams: str


@dataclass(frozen=True)
class OfferedTool:
    name: str
    description: str
    schema: Json | None


@dataclass
class Expected:
    markers: list[Marker] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    meanings: list[Meaning] = field(default_factory=list)
    tools: list[OfferedTool] = field(default_factory=list)
    calls: list[tuple[str, Json | str]] = field(default_factory=list)
    """Each earlier call's tool and input."""
    output_schema: Json | None = None
    betas: list[str] = field(default_factory=list)
