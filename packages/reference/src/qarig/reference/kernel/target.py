"""The built-in target of `qa kernel`."""

import shlex
import sys

from qarig.kernel_testing import KernelSettings

START = f"{shlex.quote(sys.executable)} -m qarig.reference.kernel"
TARGET = KernelSettings(start=START)
