"""Prints a conversation, at once or as it grows."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from operator import eq

from qarig.core.reports.terminal import say, write
from qarig.wire_log.inspection.reader import Reader
from qarig.wire_log.inspection.show import Card, cards, follow

_COLOURS = {"user": "bold blue", "assistant": "bold green", "tool": "magenta", "error": "bold red"}


def _lines(card: Card) -> Iterator[str]:
    """Indented, so that no text can pass for the title of another message."""
    marks = {"think": "(thinking) ", "call": "-> ", "note": "(note) ", "media": "<> "}
    for block in card.blocks:
        for line in (marks.get(block.kind, "") + block.text).split("\n"):
            yield f"  {line}"


def print_styled(texts: Iterable[tuple[str, str]]) -> None:
    """Texts that are redacted already, each with its style. A pipe gets them many at a time."""
    texts = iter(texts)
    if sys.stdout.isatty():
        for text, style in texts:
            say(text, style=style)
    while batch := list(islice(texts, 500)):
        write("".join(f"{text}\n" for text, _ in batch))


def print_cards(shown: Iterable[Card]) -> None:
    def texts(card: Card) -> Iterator[tuple[str, str]]:
        yield card.title, _COLOURS.get(card.style, "dim")
        yield "\n".join([*_lines(card), ""]), "dim" if card.style == "aside" else ""

    print_styled(text for card in shown for text in texts(card))


def print_live(reader: Reader) -> None:
    printed: list[Card] = []
    for messages in follow(reader.path, reader.warn):
        now = [card for card in cards(messages) if card.blocks]
        same = sum(takewhile(bool, map(eq, printed, now)))
        # A reply that only grew is printed again whole, without the notice.
        grew = same == len(printed) - 1 < len(now) and now[same].style == "assistant"
        if same < len(printed) and not grew:
            say(f"-- the history changed; it goes on after message {same} --\n", style="yellow")
        print_cards(now[same:])
        printed = now
