"""What the composed kernel needs to know beside the kernel's own config."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from qarig.core import UsageError
from qarig.reference.plugins import ROOT

_LONGEST_DEADLINE = 3600


@dataclass(frozen=True, kw_only=True)
class ComposedSettings:
    plugins: Path = ROOT
    offload_after: float = 10.0
    """Seconds after which a plugin's call goes on in the background."""

    @classmethod
    def from_environment(cls) -> Self:
        plugins = Path(os.environ.get("KERNEL_PLUGINS") or cls.plugins)
        if not plugins.is_dir():
            raise UsageError(f"KERNEL_PLUGINS: there is no folder {plugins}")
        given = os.environ.get("KERNEL_OFFLOAD_AFTER") or cls.offload_after
        try:
            if 0 <= (seconds := float(given)) <= _LONGEST_DEADLINE:
                return cls(plugins=plugins, offload_after=seconds)
        except ValueError:
            pass
        raise UsageError(
            f"KERNEL_OFFLOAD_AFTER: expected seconds from 0 to {_LONGEST_DEADLINE}, got {given!r}"
        )
