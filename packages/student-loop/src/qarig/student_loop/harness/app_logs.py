"""The error in the app's own output that may explain what the page lacks."""

import re
from collections.abc import Mapping
from pathlib import Path

from qarig.core import Child
from qarig.student_loop.record import CheckId, Record

_SERVER_SIDE = (CheckId.MISSING_REPLY, CheckId.SERVER_ERROR)
# The last line of a Python traceback, the first of Node's or Java's, and Go's panic.
_EXCEPTION = re.compile(r"[ |]*((?:[\w.]*(?:Error|Exception)|panic)(?: \[\w+\])?: .*)")
_LINES_READ = 300


def logged_error(record: Record, logs: Mapping[Path, Child]) -> str | None:
    """A note on the last exception, after a finding whose cause the page cannot show."""
    if not any(problem.check in _SERVER_SIDE for problem in record.problems):
        return None
    for path, child in logs.items():
        for line in reversed(child.tail(_LINES_READ).splitlines()):
            if match := _EXCEPTION.match(line):
                return f"the app logged an error in the run's {path} [untrusted: {match[1]}]"
    return None
