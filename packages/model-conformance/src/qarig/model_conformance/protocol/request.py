"""A request in the contract's terms, with what only the endpoint checks need."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from qarig.model_conformance.contract import Block, DocumentBlock, ImageBlock, ModelRequest

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class EndpointRequest(ModelRequest):
    stream: bool = True
    stop: Sequence[str] = ()
    output_schema: Mapping[str, Any] | None = None
    hide_thinking: bool = False
    """Ask for thinking that has a signature and no text."""
    with_usage: bool = True
    limit_field: str = "max_tokens"
    """Chat has two names for the limit, and no name that every server takes."""

    @classmethod
    def of(cls, given: ModelRequest, **extra: Any) -> "EndpointRequest":
        return cls(**{f.name: getattr(given, f.name) for f in fields(ModelRequest)}, **extra)

    @property
    def limit(self) -> int:
        return int(self.params.get("maxOutputTokens", self.max_output_tokens))

    @property
    def thinking_effort(self) -> str | None:
        """`None` when the model is not asked to think."""
        thinking, effort = self.params.get("thinking"), self.params.get("effort", self.effort)
        return None if thinking == "off" else effort or (thinking and "medium")


def present(**entries: Any) -> Json:
    """The entries that have a value."""
    return {k: v for k, v in entries.items() if v is not None and v != [] and v != {}}


def own_data(block: Block, vendor: str) -> Mapping[str, Any]:
    found = getattr(block, "vendor", None)
    return found.data if found and found.vendor == vendor else {}


def data_url(block: ImageBlock | DocumentBlock) -> str:
    return f"data:{block.media_type};base64,{block.data}"


def plain_text(block: DocumentBlock) -> str | None:
    """A text document's text."""
    textual = block.media_type.startswith("text/")
    return base64.b64decode(block.data).decode("utf-8", "replace") if textual else None
