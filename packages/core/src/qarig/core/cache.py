"""Where slow results are kept between runs. Any of them may be deleted at any time."""

import hashlib
import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qarig", kind)


def cache_entry(kind: str, made_by: Path, *how_made: object) -> Path | None:
    """The place for what this version of a file makes, or `None` where no cache can be kept.

    It is for this user alone, since an entry may hold a password or code.
    """
    try:
        root = cache_folder(kind)
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.stat().st_uid != os.geteuid():
            return None
        key = repr((str(made_by), made_by.stat().st_mtime_ns, how_made))
    except (OSError, RuntimeError):
        return None
    return root / hashlib.sha256(key.encode()).hexdigest()[:16]
