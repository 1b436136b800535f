"""The registry with every defect in it."""

from qarig.reference.kernel.defects import (  # noqa: F401
    access,
    ag_ui,
    approvals,
    healthy,
    prompts,
    recovery,
    runs,
    streams,
    text,
    tools,
)
from qarig.reference.kernel.defects.registry import defects

__all__ = ["defects"]
