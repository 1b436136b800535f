"""Finds `QA_*` variables that nothing reads, such as a misspelled one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from qarig.core import registry
from qarig.core.documents.sections import Section
from qarig.core.errors import QarigError, suggest
from qarig.core.processes.programs import PROGRAMS
from qarig.core.running.command_lines import UNKNOWN_SECRET
from qarig.core.running.config import variable_prefix
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


def _read_by(suite: Suite[Any, Any]) -> list[str]:
    prefix = variable_prefix(suite.name)
    return [*suite.variables, *(f"{prefix}{key.upper()}" for key in suite.settings.model_fields)]


def unknown_variables(running: Suite[Any, Any], settings: Section) -> Iterator[str]:
    """A warning for each. One that the settings name, as for a key, is read."""
    known = ["QA_CONFIG", "QA_DEBUG", UNKNOWN_SECRET, *_read_by(running)]
    known += [f"QA_{name.upper()}" for name in (*RunOptions.model_fields, *PROGRAMS)]
    names = [n for n in os.environ if n.startswith("QA_") and n not in known]
    if not (names := [name for name in sorted(names) if name not in str(vars(settings))]):
        return
    installed = registry.suites()
    absent = tuple(variable_prefix(s) for s in registry.known_suites() if s not in installed)
    for suite in installed:
        with suppress(QarigError):
            known += _read_by(registry.load_suite(suite))
    for name in names:
        if name not in known and not name.startswith(absent):
            hint = suggest(name, known)
            yield f"nothing reads the variable {name}" + f"; {hint}" * hint.startswith("did")
