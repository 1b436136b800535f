"""The one way to shorten a text: a secret that is cut in two can no longer be found."""

from qarig.core.sanitize.sanitizer import current_sanitizer


def excerpt(text: object, limit: int = 200, *, end: bool = False) -> str:
    """The start of a text, or its `end`, after redaction. A value that is no text is its `repr`."""
    safe = current_sanitizer().redact(text if isinstance(text, str) else repr(text))
    if len(safe) <= limit:
        return safe
    return f"…{safe[1 - limit :]}" if end else f"{safe[: limit - 1]}…"
