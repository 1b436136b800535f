"""Finds packages under the folders that the host controls."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from qarig.core.errors import UsageError
from qarig.plugin_platform.errors import PackageError, Problem
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.packages.parsing import read_manifest

MANIFEST = "plugin.json"


@dataclass(frozen=True)
class Descriptor:
    key: str
    root: Path
    entry: str
    entry_file: Path
    manifest: Manifest


class Rejected(NamedTuple):
    folder: Path
    error: PackageError


class Discovery(NamedTuple):
    descriptors: list[Descriptor]
    """Sorted by key."""
    rejected: list[Rejected]


def _refusal(code: str, path: str, message: str) -> PackageError:
    return PackageError(message, [Problem(code, path, message)])


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def load_package(folder: Path | str, *, roots: Iterable[Path | str] | None = None) -> Descriptor:
    """Describe one package. With `roots`, it must lie in one of them once links are resolved."""
    root = _real(folder)
    if roots is not None and not any(root.is_relative_to(_real(base)) for base in roots):
        raise _refusal("outside_roots", "", f"{folder} is outside the controlled roots")
    manifest = read_manifest(Path(folder) / MANIFEST)
    return Descriptor(manifest.key, root, manifest.entry, _real(root / manifest.entry), manifest)


def _gather(folders: Iterable[Path], roots: list[Path] | None) -> Discovery:
    found: dict[str, Descriptor] = {}
    rejected: list[Rejected] = []
    for folder in folders:
        try:
            descriptor = load_package(folder, roots=roots)
            first = found.setdefault(descriptor.key, descriptor)
            if first.root != descriptor.root:
                message = f"{folder}: the key {first.key!r} is already taken by {first.root}"
                raise _refusal("duplicate", "key", message)
        except PackageError as error:
            rejected.append(Rejected(folder, error))
    return Discovery([found[key] for key in sorted(found)], rejected)


def discover(*roots: Path | str) -> Discovery:
    """Read each `*/plugin.json`. Of two packages with one key, the first by root and name wins."""
    folders: list[Path] = []
    unreadable: list[Rejected] = []
    for root in map(Path, roots):
        try:
            folders += sorted(f for f in root.iterdir() if os.path.lexists(f / MANIFEST))
        except OSError as error:
            message = f"cannot list {root}: {error.strerror}"
            unreadable.append(Rejected(root, _refusal("unreadable", "", message)))
    found = _gather(folders, [_real(root) for root in roots])
    return Discovery(found.descriptors, unreadable + found.rejected)


def package_folder(path: Path) -> Path:
    """People name a package by its folder or by its manifest."""
    return path.parent if path.name == MANIFEST and path.is_file() else path


def packages_in(path: Path) -> Discovery:
    """For the command line: one package, or a folder of them."""
    if not (folder := package_folder(path)).is_dir():
        raise UsageError(f"{path} is not a folder")
    found = _gather([folder], None) if os.path.lexists(folder / MANIFEST) else discover(folder)
    if not found.descriptors and not found.rejected:
        raise UsageError(f"there is no {MANIFEST} in {folder}, or in a folder directly below it")
    return found
