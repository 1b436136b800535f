"""`qa redact`: the sanitizer as a filter."""

import codecs
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from qarig.core import UsageError
from qarig.core.running.redact_options import PolicyFile, SecretEnv, sanitizer_for


def _chunks(descriptor: int) -> Iterator[bytes]:
    """The input as UTF-8. In UTF-16, as PowerShell saves it, no rule would match."""
    start = b""
    while len(start) < 4 and b"\n" not in start and (more := os.read(descriptor, 1 << 20)):
        start += more
    rest = iter(lambda: os.read(descriptor, 1 << 20), b"")
    chunks = (chunk for part in ([start], rest) for chunk in part)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-32" if start.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    return chunks


def command(
    file: Annotated[Path | None, typer.Argument(help="Standard input if left out.")] = None,
    secret_env: SecretEnv = None,
    policy: PolicyFile = None,
) -> None:
    """Copy text to standard output without its secrets. Keeps every line and cuts nothing."""
    sanitizer = sanitizer_for(policy, secret_env)
    stream, output = sanitizer.stream(), sys.stdout.buffer
    try:
        source = file.open("rb") if file and str(file) != "-" else sys.stdin.buffer
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    with source:
        for chunk in _chunks(source.fileno()):
            output.write(stream.feed(chunk))
            output.flush()
    output.write(stream.close())
    output.flush()
