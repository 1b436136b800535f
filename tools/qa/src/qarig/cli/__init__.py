"""The `qa` command."""

import gc

__all__ = ["main"]


def main() -> None:
    # Imports make no garbage, so collecting waits until the command is loaded.
    gc.disable()
    # Imported here so that `qarig.cli.nox` does not load Typer.
    from qarig.cli.dispatch import dispatch

    try:
        dispatch()
    finally:
        gc.freeze()  # or Python walks every object once more on its way out
