"""`python -m qarig.reference.kernel`: one replica, configured by its environment."""

import sys

from qarig.core import QarigError
from qarig.reference.kernel import KernelConfig, create_app, run_app

try:
    run_app(create_app(KernelConfig.from_environment()))
except QarigError as error:
    sys.exit(str(error))
