"""`python -m qarig.reference.kernel.defects NAME`: one replica of that variant."""

import sys

from qarig.core.errors import suggest
from qarig.reference.kernel import KernelConfig, create_app, run_app
from qarig.reference.kernel.defects import VARIANTS

name = " ".join(sys.argv[1:])
if name not in VARIANTS:
    sys.exit(f"there is no variant {name!r}; {suggest(name, VARIANTS)}")
app = create_app(KernelConfig.from_environment())
VARIANTS[name].plant(app)
run_app(app)
