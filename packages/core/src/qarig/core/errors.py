"""Errors of qarig or its environment. What a target does wrong is a `Finding` instead."""

from collections.abc import Iterable


class QarigError(Exception):
    """An expected error: `qa` prints its message, without a traceback, and exits."""

    exit_status = 3

    def __init__(self, message: str) -> None:
        # Imported here so that naming an error class costs nothing at start-up.
        from qarig.core.sanitize import current_sanitizer

        super().__init__(current_sanitizer().redact_message(message))


class UsageError(QarigError):
    """A wrong flag, config key or input file."""

    exit_status = 2


class GuardError(UsageError):
    """A URL, path or connection that the policy does not allow."""


class CannotRunError(QarigError):
    """Something that the run needs is missing, or did not start."""


class LeakError(QarigError):
    """A secret or a forbidden term was about to be written."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), names, n=1, cutoff=0.5):
        return f"did you mean {names[nearest[0]]!r}?"
    return f"known: {', '.join(sorted(names.values())) or 'none'}"
