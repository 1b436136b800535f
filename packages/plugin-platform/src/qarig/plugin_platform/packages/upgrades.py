"""Which migrations lie between two versions of a package."""

import re

from qarig.core.errors import UsageError
from qarig.plugin_platform.packages.manifest import Manifest

_SEMANTIC = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([^+]+))?(?:\+.*)?")
_Rank = tuple[list[int], bool, list[tuple[bool, int, str]]]


def _rank(version: str) -> _Rank:
    """In the order of semantic versioning, where a pre-release comes before its release."""
    if not (found := _SEMANTIC.fullmatch(version)):
        raise UsageError(f"a migration's version, {version!r}, is no semantic version, as 1.0.0 is")
    labels = found[4].split(".") if found[4] else []
    ranks = [(False, int(label), "") if label.isdecimal() else (True, 0, label) for label in labels]
    return [int(found[n]) for n in (1, 2, 3)], not labels, ranks


def migrations_between(manifest: Manifest, old: str, new: str) -> list[str]:
    """The paths, oldest first. An entry without a version, or in another language, is not ours."""
    steps = [
        (_rank(s.version), s.path) for s in manifest.migrations if s.version and _is_ours(s.path)
    ]
    steps.sort(key=lambda step: step[0])
    return [path for rank, path in steps if _rank(old) < rank <= _rank(new)]


def _is_ours(path: str) -> bool:
    return path.endswith(".py")


def migrations_for(old: Manifest, new: Manifest) -> list[str]:
    if old.key != new.key:
        raise UsageError(f"{new.key} is no version of the plugin {old.key}")
    if undone := migrations_between(old, new.version, old.version):
        raise UsageError(
            f"plugin {old.key} cannot go back from {old.version} to {new.version}, "
            f"since its data is in the form that {undone[-1]} gives it"
        )
    return migrations_between(new, old.version, new.version)
