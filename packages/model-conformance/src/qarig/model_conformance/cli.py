"""`qa conformance`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qarig.core import UsageError, suite_command
from qarig.model_conformance.suite import SUITE


def _pairs(flag: str, entries: list[str] | None, separator: str) -> dict[str, str]:
    split = [entry.partition(separator) for entry in entries or ()]
    if not all(name.strip() and found for name, found, _ in split):
        raise UsageError(f"{flag} takes NAME{separator}VALUE")
    return {name.strip(): value.strip() for name, _, value in split}


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@suite_command(SUITE)
def command(
    url: Annotated[str | None, typer.Argument(help="The endpoint, with or without /v1.")] = None,
    api: Annotated[
        list[str] | None, _option("NAME", "chat, responses, messages or gemini. Else all served.")
    ] = None,
    model: Annotated[str | None, _option("NAME", "Else the first that is listed.")] = None,
    start: Annotated[str | None, _option("CMD", "Start a gateway over the fake model.")] = None,
    provider: Annotated[str | None, _option("MOD:ATTR", "Check an adapter instead.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="The adapter uses its real endpoint.")
    ] = False,
    key_env: Annotated[
        str | None, _option("NAME", "The key's variable, if not QA_API_KEY.")
    ] = None,
    header: Annotated[
        list[str] | None, _option("NAME:VALUE", "An extra header. $VAR is read and kept secret.")
    ] = None,
    prefix: Annotated[str | None, _option("PATH", "The API's path, instead of /v1.")] = None,
    ca_bundle: Annotated[Path | None, _option("FILE", "The certificates to trust.")] = None,
    budget: Annotated[int | None, _option("TOKENS", "The most that the run may spend.")] = None,
    max_tokens: Annotated[int | None, _option("N", "The limit of ordinary replies.")] = None,
    timeout: Annotated[float | None, _option("SECONDS", "The limit of one request.")] = None,
    alias: Annotated[
        list[str] | None, _option("NAME=UPSTREAM", "A gateway's model, and its name upstream.")
    ] = None,
) -> dict[str, Any]:
    """Check a model endpoint, a gateway or a provider adapter."""
    return {
        "url": url,
        "api": [name for given in api or () for name in given.split(",")],
        "model": model,
        "start": start,
        "provider": provider,
        "live": live,
        "key_env": key_env,
        "headers": _pairs("--header", header, ":"),
        "prefix": prefix,
        "ca_bundle": ca_bundle,
        "budget": budget,
        "max_tokens": max_tokens,
        "timeout": timeout,
        "aliases": _pairs("--alias", alias, "="),
    }
