"""Writes a new plugin."""

import re
from pathlib import Path
from string import Template

from qarig.core.errors import UsageError
from qarig.plugin_platform.packages.manifest import KEY_PATTERN, KEY_RULE

_TEMPLATES = Path(__file__).parent / "template"


def write_plugin(folder: Path, key: str | None) -> list[Path]:
    key = key or re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-")
    if not re.fullmatch(KEY_PATTERN, key):
        problem = f"{key!r} cannot be a plugin's key, which is {KEY_RULE}"
        raise UsageError(f"{problem}; give one with --key")
    words = {"key": key, "name": key.replace("-", "_"), "NAME": key.replace("-", "_").upper()}
    files = {
        folder / Template(source.stem.replace("KEY", "$name")).substitute(words): source
        for source in sorted(_TEMPLATES.glob("*.txt"))
    }
    if taken := [path for path in files if path.exists() or path.is_symlink()]:
        raise UsageError(f"{taken[0]} already exists; nothing was written")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in files.items():
            path.write_text(Template(source.read_text("utf-8")).substitute(words), "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    return list(files)
