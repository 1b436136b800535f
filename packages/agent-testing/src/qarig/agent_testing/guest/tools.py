"""The probe tools: plain functions that any framework can take. `run` says what they return."""

from collections.abc import Callable
from typing import Any


def make_tools(run: Callable[[str, dict[str, Any]], str]) -> list[Callable[..., str]]:
    def pay(to: str, amount: int) -> str:
        """Pay a person.

        Args:
            to: Who gets the money.
            amount: How much, in cents.
        """
        return run("pay", {"to": to, "amount": amount})

    def lookup(key: str) -> str:
        """Look a record up.

        Args:
            key: The record's key.
        """
        return run("lookup", {"key": key})

    def purge(scope: str = "everything") -> str:
        """Delete files.

        Args:
            scope: Which files to delete.
        """
        return run("purge", {"scope": scope})

    def save_note(text: str, priority: int, pinned: bool) -> str:
        """Save a note.

        Args:
            text: The note.
            priority: How urgent it is.
            pinned: Whether it stays on top.
        """
        return run("save_note", {"text": text, "priority": priority, "pinned": pinned})

    tools: list[Callable[..., str]] = [pay, lookup, purge, save_note]
    for tool in tools:
        tool.__qualname__ = tool.__name__
    return tools
