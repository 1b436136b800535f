"""What a run was set up to do, in a form that two runs can compare."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import PurePath

from qarig.core.documents.sections import Section
from qarig.core.reports.identity import without_ports
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Run


def _plain(value: object) -> str:
    if isinstance(value, PurePath):
        return os.path.relpath(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


def default_label(run: Run, settings: Section) -> str:
    """The target's name in baselines. One command may start several targets, by its `env`."""
    env = getattr(settings, "env", None)
    pairs = sorted(run.sanitizer.value(env).items()) if isinstance(env, dict) else []
    return run.sanitizer.text(" ".join([run.target, *(f"{k}={v}" for k, v in pairs)]))


def setup_of(
    run: Run, settings: Section, options: RunOptions, ids: Sequence[str]
) -> dict[str, str]:
    """A digest for each thing in which shards must agree. No value is stored: it may be secret."""
    parts = {
        **{k: v for k, v in settings.model_dump().items() if not k.endswith("port")},
        "selection": sorted(ids),
        "seed": options.seed,
        "policy": run.policy.model_dump(),
    }
    texts = {name: json.dumps(value, default=_plain) for name, value in parts.items()}
    safe = {name: without_ports(run.sanitizer.redact(text)) for name, text in texts.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:8] for name, text in safe.items()}
