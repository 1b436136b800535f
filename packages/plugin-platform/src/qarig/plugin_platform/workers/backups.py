"""A copy of a plugin's storage from before an upgrade, named for the version that it belongs to.

Invariant: a backup exists only whole. While the installed version is still the backup's, the backup
is the truth. Once another is on record, it is of no use. So `settle` is right after any kill.
"""

import shutil
from pathlib import Path

from qarig.core.errors import CannotRunError


def back_up(storage: Path, version: str) -> None:
    draft = storage.with_name(f"{storage.name}.backup-unfinished")
    try:
        storage.mkdir(parents=True, exist_ok=True)
        shutil.copytree(storage, draft, symlinks=True)
        draft.rename(storage.with_name(f"{storage.name}.backup-{version}"))
    except OSError as error:
        raise CannotRunError(f"cannot back up the storage before the upgrade: {error}") from None


def settle(storage: Path, installed: str) -> None:
    """Put back the backup of the installed version, and remove any other."""
    for backup in list(storage.parent.glob(f"{storage.name}.backup-*")):
        if backup.name.endswith(f".backup-{installed}"):
            shutil.rmtree(storage, ignore_errors=True)
            backup.rename(storage)
        else:
            shutil.rmtree(backup)
