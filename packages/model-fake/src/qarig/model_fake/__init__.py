"""A scriptable model server that the official SDKs take for the real one."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.model_fake.control import FakeModel
    from qarig.model_fake.datamodel import Block, Request
    from qarig.model_fake.gates import Gate
    from qarig.model_fake.journal import Exchange
    from qarig.model_fake.matching import Rule
    from qarig.model_fake.script import Match, Reply, Thinking, ToolCall
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "Block",
    "Exchange",
    "FakeModel",
    "Gate",
    "Match",
    "Reply",
    "Request",
    "Rule",
    "Thinking",
    "ToolCall",
]
