"""The built-in targets of `qa kernel`."""

import shlex
import sys

from qarig.kernel_testing import KernelSettings

START = f"{shlex.quote(sys.executable)} -m qarig.reference.kernel"
REFERENCE = KernelSettings(start=START, driver="reference")
COMPOSED = KernelSettings(
    start=f"{shlex.quote(sys.executable)} -m qarig.reference.composed", driver="reference"
)
