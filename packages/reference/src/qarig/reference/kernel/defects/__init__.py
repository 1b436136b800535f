"""Variants of the reference kernel: planted defects, and healthy kernels with unusual habits."""

from qarig.reference.kernel.defects import access, recovery, runs, streams, unusual  # noqa: F401
from qarig.reference.kernel.defects.variants import VARIANTS

__all__ = ["VARIANTS"]
