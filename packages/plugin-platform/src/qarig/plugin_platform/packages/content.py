"""Which files make up a package, and the hash that names a version of it."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_NOT_CONTENT = frozenset(
    {".git", ".hypothesis", ".mypy_cache", ".nox", ".pytest_cache", ".qa", ".ruff_cache", ".tox"}
    | {".venv", "__pycache__", "node_modules", "venv"}
)


def content_files(root: Path) -> Iterator[Path]:
    """Files and links in a fixed order, without caches and environments."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(set(folders) - _NOT_CONTENT)
        links = [name for name in folders if Path(folder, name).is_symlink()]
        paths = (Path(folder, name) for name in sorted(files + links))
        yield from (path for path in paths if path.is_symlink() or path.is_file())


def file_hashes(root: Path) -> dict[str, str]:
    hashes = {}
    for path in content_files(root):
        if path.is_symlink():
            digest = f"link to {path.readlink()}"
        else:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        hashes[path.relative_to(root).as_posix()] = digest
    return hashes


def content_hash(root: Path) -> str:
    """SHA-256 over each file's name and content."""
    listing = "".join(f"{name}\0{digest}\0" for name, digest in file_hashes(root).items())
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
