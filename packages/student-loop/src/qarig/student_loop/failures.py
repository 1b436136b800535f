"""Words for an exception that ended a step."""

import re
import sysconfig
import traceback
from pathlib import Path

import qarig

_NOT_THE_USERS = (
    *qarig.__path__,
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
)


def users_line(error: BaseException) -> str | None:
    """The last line of the user's own code that the error came through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_NOT_THE_USERS):
            return f"{Path(frame.filename).name}:{frame.lineno}: `{frame.line}`"
    return None


def describe(error: Exception) -> tuple[str, str]:
    """What happened in our words, and the error's own, which may quote the app."""
    quote = re.sub(r"(?s)\nCall log:.*", "", str(error))
    if isinstance(error, AssertionError):
        return f"{users_line(error) or 'an assertion'} failed", quote
    return "the step could not be done", quote
