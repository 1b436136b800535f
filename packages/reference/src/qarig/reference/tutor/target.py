"""The built-in target of `qa loop`."""

import shlex
import sys


def command(module: str = "", *arguments: str) -> str:
    """Starts the tutor, or one of its modules with these arguments."""
    name = f"qarig.reference.tutor.{module}" if module else "qarig.reference.tutor"
    return shlex.join([sys.executable, "-m", name, *arguments])
