"""The checks that a run's options select."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError, suggest
from qarig.core.registry import extra_checks
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


def matches(check_id: str, glob: str) -> bool:
    """A glob also selects the ids below it: `chat.tools` is short for `chat.tools.*`."""
    glob = glob.strip().lower()
    return fnmatchcase(check_id, glob) or fnmatchcase(check_id, f"{glob}.*")


def globs_of(options: RunOptions) -> list[str]:
    return [glob for given in options.only for glob in given.split(",") if glob.strip()]


def select(suite: Suite[Any, Any], settings: Section, options: RunOptions) -> Sequence[Check[Any]]:
    """The suite's checks and those that plugins add, narrowed by `only` and `shard`."""
    checks = [*suite.checks(settings), *extra_checks(suite.name)]
    ids = Counter(check.id for check in checks)
    if repeated := [check_id for check_id, count in ids.items() if count > 1]:
        raise UsageError(f"two checks of {suite.name} have the id {repeated[0]}")
    globs = globs_of(options)
    for glob in globs:
        if not any(matches(check_id, glob) for check_id in ids):
            hint = suggest(glob, ids)
            hint = hint if hint.startswith("did") else "see --list"
            raise UsageError(f"no check of {suite.name} matches {glob!r}; {hint}")
    if globs:
        checks = [check for check in checks if any(matches(check.id, glob) for glob in globs)]
    if options.shard:
        index, count = map(int, options.shard.split("/"))
        checks = checks[index - 1 :: count]
    return checks
