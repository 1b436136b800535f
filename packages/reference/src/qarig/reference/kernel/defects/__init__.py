"""Variants of the reference kernel: planted defects, and healthy kernels with unusual habits."""

from qarig.reference.kernel.defects import access, healthy, recovery, runs, streams  # noqa: F401
from qarig.reference.kernel.defects.registry import VARIANTS

__all__ = ["VARIANTS"]
