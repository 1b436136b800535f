"""The flags that the `redact` commands share, and the sanitizer that they ask for."""

from pathlib import Path
from typing import Annotated

import typer

from qarig.core.policy.model import Policy
from qarig.core.running.config import Config
from qarig.core.sanitize import Sanitizer

SecretEnv = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Also hide this variable's value.")
]
PolicyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also hide its forbidden terms.")
]


def sanitizer_for(policy: Path | None, secret_env: list[str] | None) -> Sanitizer:
    """Without `--policy`, the project's configured policy applies."""
    policy = policy or Config.load().options({}).policy
    sanitizer = (Policy.load(policy) if policy else Policy()).sanitizer()
    sanitizer.register_variables(*secret_env or ())
    return sanitizer
