"""Reads a text file however it was saved, and replaces one in a single step."""

import json
from pathlib import Path

from qarig.core.errors import UsageError

LARGEST = 64 << 20


def read_text(path: Path, *, limit: int = LARGEST) -> str:
    """A text file with any BOM and line ends, as text with `\\n`."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit >> 20} MiB")
    try:
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not valid UTF-8; save the file as UTF-8") from None


def replace_text(path: Path, text: str, *, errors: str = "strict") -> None:
    """A reader sees the old text or the new. For one writer; it does not wait for the disk."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, "utf-8", errors)
    partial.replace(path)
