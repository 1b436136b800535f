"""Reads the event stream of one request, and notes where it breaks its protocol. No I/O."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from qarig.kernel_testing.drivers.base import Item

Json = dict[str, Any]
State = Literal["finished", "failed", "aborted"]


class Violation(NamedTuple):
    event: int
    """Its index in the stream."""
    rule: str
    """In words that hold no id, so that one cause is one text."""


class StreamReader(ABC):
    def __init__(self) -> None:
        self.events: list[str] = []
        self.violations: list[Violation] = []
        self.state: State | None = None
        """How the server says that the run ended."""
        self.error = ""
        self.approvals: list[str] = []
        """The ids of the decisions that the run waits for."""

    def feed(self, data: str) -> Iterator[Item]:
        self.events.append(data)
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            self.read_other(data)
            return
        try:
            text = self.read(event)
        except (KeyError, TypeError, AttributeError):
            self.violate(
                f"{event.get('type', 'an event')} lacks a field, or has one of a wrong type"
            )
            return
        yield Item("delta", text) if text else Item("other", str(event.get("type", "")))

    @abstractmethod
    def read(self, event: Json) -> str | None:
        """Take in one event, and return the text that it adds to the reply."""

    def read_other(self, data: str) -> None:
        self.violate("an event is not a JSON object")

    @abstractmethod
    def close(self) -> None:
        """The server has ended the stream cleanly."""

    def violate(self, rule: str) -> None:
        self.violations.append(Violation(max(len(self.events) - 1, 0), rule))
