"""Installed code is a copy, so that editing a package cannot change the version that runs."""

import shutil
from pathlib import Path

from qarig.core.errors import CannotRunError
from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform.packages.content import content_files, content_hash
from qarig.plugin_platform.packages.discovery import Descriptor, load_package


class CodeStore:
    def __init__(self, state: Path) -> None:
        self._state = state

    def storage(self, installation_id: str) -> Path:
        return self._state / "storage" / installation_id

    def load(self, key: str, digest: str) -> Descriptor:
        return load_package(self._state / "code" / key / digest)

    def add(self, package: Descriptor) -> str:
        """Copy a package, and return the hash of the copy. Blocks."""
        versions = self._state / "code" / package.key
        holds_state = self._state.is_relative_to(package.root)
        try:
            versions.mkdir(parents=True, exist_ok=True)
            with temp_folder("copy", parent=versions) as scratch:
                draft = scratch / "package"
                for source in content_files(package.root):
                    if not (holds_state and source.is_relative_to(self._state)):
                        copy = draft / source.relative_to(package.root)
                        copy.parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy2(source, copy, follow_symlinks=False)
                if not (versions / (digest := content_hash(draft))).exists():
                    draft.rename(versions / digest)
        except OSError as error:
            raise CannotRunError(f"cannot copy the plugin {package.key}: {error}") from None
        return digest

    def prune(self, key: str, keep: str | None) -> None:
        for folder in (self._state / "code" / key).glob("*"):
            if folder.name != keep:
                shutil.rmtree(folder, ignore_errors=True)
