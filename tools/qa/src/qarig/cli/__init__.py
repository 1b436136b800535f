"""The `qa` command."""

__all__ = ["main"]


def main() -> None:
    # Imported here so that `qarig.cli.nox` does not load Typer.
    from qarig.cli.dispatch import dispatch

    dispatch()
