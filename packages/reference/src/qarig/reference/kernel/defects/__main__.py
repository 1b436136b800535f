"""`python -m qarig.reference.kernel.defects NAME`: one replica with that defect."""

import sys

from qarig.core.errors import suggest
from qarig.reference.kernel import KernelConfig, create_app, run_app
from qarig.reference.kernel.defects.catalog import defects
from qarig.reference.kernel.defects.registry import swap

name = " ".join(sys.argv[1:]).removeprefix("healthy-")
known = {defect.name.removeprefix("healthy-"): defect.target for defect in defects}
if name not in known:
    sys.exit(f"there is no defect {name!r}; {suggest(name, known)}")
app, change = create_app(KernelConfig.from_environment()), known[name]
if isinstance(change, type):
    swap(app, change)
else:
    change(app)
run_app(app)
