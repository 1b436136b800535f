"""`qa kernel --target composed`."""

import shlex
import sys

from qarig.kernel_testing import KernelSettings

TARGET = KernelSettings(start=f"{shlex.quote(sys.executable)} -m qarig.reference.composed")
