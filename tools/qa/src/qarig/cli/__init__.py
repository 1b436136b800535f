"""The `qa` command."""

import gc
import sys

__all__ = ["main"]


def main() -> None:
    # Imports make no garbage, so collecting waits until the command is loaded.
    gc.disable()
    # httpx would load its own command line, with click and pygments. It does well without.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Imported here so that `qarig.cli.nox` does not load Typer.
    from qarig.cli.dispatch import dispatch

    try:
        dispatch()
    finally:
        gc.freeze()  # or Python walks every object once more on its way out
