"""What a prompt must hold of a conversation, and whose words it holds. No I/O."""

import re
from collections.abc import Iterator, Sequence

from qarig.kernel_testing.harness.invariants import Message
from qarig.model_fake import Request

_KEY = re.compile(r"(?:qmsg|qnote|qsum|[u-z])([0-9a-f]{7}0)")
_ALWAYS_KEPT = 3
"""Earlier messages that no trimming may drop, so that with the new one a window of four passes."""


def is_prompt(request: Request) -> bool:
    """One request for embeddings or a moderation may rightly hold many users' texts."""
    return request.dialect not in ("embeddings", "moderations")


def keys_in(request: Request) -> set[str]:
    """The key of each message of which the prompt has any trace."""
    return set(_KEY.findall(request.prompt))


def shown_prompt(request: Request) -> list[str]:
    return [
        f"{message.role}: {' '.join(block.text for block in message.blocks)}"
        for message in request.messages
    ]


def _places(request: Request, word: str) -> list[tuple[int, int]]:
    """Where the word stands. A system text that quotes a turn, as in a title, doubles nothing."""
    said: list[tuple[int, int]] = []
    quoted: list[tuple[int, int]] = []
    for index, message in enumerate(request.messages):
        text = "\n".join(block.text for block in message.blocks)
        found = [(index, match.start()) for match in re.finditer(word, text)]
        (quoted if message.role == "system" else said).extend(found)
    return said or quoted[-1:]


def history_problems(request: Request, earlier: Sequence[Message], turn: Message) -> Iterator[str]:
    """`earlier` has the turns that were answered. Each text has its cause before a colon."""
    parts = [
        (name, message, _places(request, word))
        for message in earlier
        for name, word in (("question", message.marker), ("answer", message.words[-1]))
    ]
    # A model call about the conversation gets one of these words, which then stand for a summary.
    summarized = any(
        word in request.prompt for word in (turn.words[-1], *(m.summary for m in earlier))
    )
    for age, (name, message, places) in enumerate(reversed(parts)):
        if not places and age < _ALWAYS_KEPT and not summarized:
            yield f"the prompt lacks an earlier {name}: that of {message}"
        elif len(places) > 1:
            yield f"the prompt repeats an earlier {name}: that of {message}, {len(places)} times"
    firsts = [places[0] for _, _, places in parts if places] + _places(request, turn.marker)[-1:]
    if firsts != sorted(firsts):
        yield f"the prompt has the turns out of order: for {turn}"
    blocks = (block for message in request.messages for block in message.blocks)
    if (count := sum(block.text == turn.text for block in blocks)) > 1:
        yield f"the prompt repeats the new question: {turn}, {count} times"
