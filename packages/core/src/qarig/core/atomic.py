"""Writes a file so that a reader sees the old text or the new, and never a part."""

from pathlib import Path


def replace_text(path: Path, text: str, *, errors: str = "strict") -> None:
    """In UTF-8. For one writer at a time; it does not wait for the disk."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, "utf-8", errors)
    partial.replace(path)
