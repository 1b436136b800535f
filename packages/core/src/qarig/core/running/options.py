"""The options that every suite takes, and the checks that they select."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from qarig.core.errors import UsageError, suggest
from qarig.core.registry import extra_checks
from qarig.core.running.checks import Check
from qarig.core.running.suite import Suite
from qarig.core.sections import Section


class RunOptions(Section):
    """The top level of `qa.toml`."""

    out: Path | None = None
    """The folder for the reports. Unset, it is `.qa/runs/<run id>`."""
    only: tuple[str, ...] = ()
    """Globs of the check ids to run."""
    seed: int | None = None
    """The seed of everything random. Unset, one is drawn and reported."""
    shard: str | None = None
    """`I/N` runs the I-th of N equal parts."""
    baseline: Path | None = None
    """A file of known failures, which do not fail the run."""
    policy: Path | None = None
    """A policy file, in TOML or JSON."""
    strict: bool = False
    """A warning fails the run."""
    repeat: int = Field(1, ge=1, le=1000)
    """Run the checks this many times, and mark those whose outcome varies."""
    time_limit: float | None = Field(None, gt=0)
    """Seconds for one pass over the checks. Unset, the suite decides: 110 for a default run."""

    @field_validator("shard")
    @classmethod
    def _valid_shard(cls, shard: str | None) -> str | None:
        if shard is None:
            return None
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", shard)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"{shard!r} is not I/N with I from 1 to N, such as 2/4")
        return f"{int(match[1])}/{int(match[2])}"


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
