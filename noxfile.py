"""`nox` runs the linters and the tests. `nox --list` shows the longer sessions."""

import importlib
import sys
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
# Under `--parallel`. A session that needs the machine to itself says so.
nox.options.allow_parallel = True
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["lint", "types", "imports", "gate", "site", "tests"]

TOOLS = Path(__file__).parent / "tools"
sys.path.insert(0, str(TOOLS))
# The night's report comes last, after the sessions that it sums up.
for module in sorted(TOOLS.glob("sessions/*.py"), key=lambda path: (path.stem == "nightly", path)):
    importlib.import_module(f"sessions.{module.stem}")
