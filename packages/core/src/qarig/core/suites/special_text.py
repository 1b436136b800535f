"""Text that templates, encoders and tokenizers stumble over."""

import json

# The last is streamed as equal deltas, which are no duplicates.
_KEPT = ("Zoë你好🙂", "{name}", "{{x}}", "100%s", "no no no no")
# A program may escape or remove the others on purpose, but it may not fail on them.
SPECIAL = " ".join([*_KEPT, '"a\\b"', "[/bold]", "<b>&", "<|endoftext|>"])


def lost_from(text: str, *more: str) -> str | None:
    """The first part of `SPECIAL`, or of `more`, that is gone. Written as JSON, it still counts."""
    for part in (*_KEPT, *more):
        written = (json.dumps(part, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
        if not any(form in text for form in (part, *written)):
            return part
    return None
