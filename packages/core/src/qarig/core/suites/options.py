"""The options that every suite takes."""

import re
from pathlib import Path

from pydantic import Field, field_validator

from qarig.core.documents.sections import Section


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
    """Seconds for one pass over the checks. Unset, only stalls are bounded."""
    jobs: int | None = Field(None, ge=1, le=256)
    """How many checks run side by side. Unset, the suite decides."""
    label: str | None = None
    """The target's name in baselines and merged reports. Unset, its URL or command."""

    @field_validator("shard")
    @classmethod
    def _valid_shard(cls, shard: str | None) -> str | None:
        if shard is None:
            return None
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", shard)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"{shard!r} is not I/N with I from 1 to N, such as 2/4")
        return f"{int(match[1])}/{int(match[2])}"
