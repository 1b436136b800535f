"""`qa fake`."""

import os
import signal
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated

import typer

from qarig.core import UsageError
from qarig.core.policy.model import is_loopback
from qarig.core.reports.terminal import say
from qarig.model_fake.control import FakeModel
from qarig.model_fake.variations.catalog import VARIATIONS

Names = list[str] | None


def _catch_signals() -> "SimpleQueue[int]":
    """The handler is C code that takes no lock, so a second signal cannot block inside it."""
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signals.put)  # type: ignore[arg-type]
    return signals


def _key(variable: str | None) -> str | None:
    if variable and not os.environ.get(variable):
        raise UsageError(f"--key-env: the variable {variable} is empty or not set")
    return os.environ[variable] if variable else None


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets containers reach it.")] = "127.0.0.1",
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rules to load, or where --record saves.")
    ] = None,
    defect: Annotated[Names, typer.Option(metavar="ID", help="Plant one of D01 to D41.")] = None,
    form: Annotated[Names, typer.Option(metavar="ID", help="Use one of L01 to L19.")] = None,
    record: Annotated[
        str | None, typer.Option(metavar="URL", help="Pass through to here, and save rules.")
    ] = None,
    model: Annotated[Names, typer.Option(metavar="NAME", help="Serve only these models.")] = None,
    allow_tool: Annotated[Names, typer.Option(metavar="NAME", help="Call only these.")] = None,
    key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Require the key in this variable.")
    ] = None,
    context_window: Annotated[int | None, typer.Option(min=1, help="In tokens.")] = None,
    lenient: Annotated[bool, typer.Option("--lenient", help="Accept what vendors refuse.")] = False,
    tls: Annotated[
        bool, typer.Option("--tls", help="Serve HTTPS, with a throwaway certificate authority.")
    ] = False,
    list_variations: Annotated[
        bool, typer.Option("--list", help="List the defects and forms, and stop.")
    ] = False,
) -> None:
    """Serve the fake model until interrupted. The first line of stdout is its origin."""
    if list_variations:
        for variation in VARIATIONS.values():
            say(f"{variation.id}  {variation.dialect or 'all':9}  {variation.description}")
        return
    flags = {
        "defects": defect,
        "forms": form,
        "models": model,
        "allowed_tools": allow_tool,
        "key": _key(key_env),
        "context_window": context_window,
        "lenient": lenient,
    }
    with FakeModel(host=host, port=port, verify=False, tls=tls) as fake:
        if record:
            fake.record(record, rules := rules or Path("qa-recording.json"))
        elif rules:
            fake.load(rules)
        fake.configure(**{name: value for name, value in flags.items() if value})
        signals = _catch_signals()
        print(fake.url, flush=True)
        if tls:
            say(f"trust it with SSL_CERT_FILE={fake.env()['SSL_CERT_FILE']}", err=True)
        if not is_loopback(host):
            say(f"anyone who reaches {host} can use and script this server", err=True)
        if record:
            say(f"recording to {rules}", err=True)
        signals.get()
    try:
        fake.verify()
    except AssertionError as error:
        say(str(error), style="red", err=True)
        raise typer.Exit(1) from None
