"""A plugin reads its package, and reads and writes its storage. It leaves neither."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from qarig.core.errors import GuardError
from qarig.core.policy.guards import path_inside
from qarig.plugin_platform.host_api.config import MIGRATED_CONFIG
from qarig.plugin_platform.sdk import HostError

_LARGEST = 128 << 20


@contextlib.contextmanager
def _inside(root: Path, path: object, place: str) -> Iterator[Path]:
    if not isinstance(path, str) or not path:
        raise HostError("the path must be text", code="bad_arguments")
    try:
        if (file := path_inside(root, path)).name == MIGRATED_CONFIG:
            raise HostError(f"{path!r} is the platform's own", code="outside")
        yield file
    except GuardError:
        raise HostError(f"{path!r} leads outside the {place}", code="outside") from None
    except OSError as error:
        code = "not_found" if isinstance(error, FileNotFoundError) else "failed"
        raise HostError(f"{path!r} in the {place}: {error.strerror}", code=code) from None


def _read(file: Path) -> bytes:
    if file.stat().st_size > _LARGEST:
        raise HostError(f"{file.name} is over {_LARGEST >> 20} MiB", code="too_large")
    if not file.is_file():
        raise HostError(f"{file.name} is not a file")
    return file.read_bytes()


class Files:
    """These block, so they are run on a thread."""

    def __init__(self, package: Path, storage: Path) -> None:
        self._package, self._storage = package, storage

    def read_asset_file(self, path: str) -> bytes:
        with _inside(self._package, path, "package") as file:
            return _read(file)

    def read_json_file(self, path: str) -> Any:
        with _inside(self._storage, path, "storage") as file:
            try:
                return orjson.loads(_read(file).removeprefix(b"\xef\xbb\xbf"))
            except ValueError as error:
                raise HostError(f"{path!r} is not JSON: {error}", code="not_json") from None

    def write_json_file(self, path: str, value: object) -> None:
        with _inside(self._storage, path, "storage") as file:
            try:
                data = orjson.dumps(value)
            except TypeError as error:
                raise HostError(f"the value is not JSON: {error}", code="not_json") from None
            if len(data) > _LARGEST:
                raise HostError(f"the value is over {_LARGEST >> 20} MiB", code="too_large")
            self._prepare(file)
            descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".writing-")
            try:
                with os.fdopen(descriptor, "wb") as draft:
                    draft.write(data)
                    draft.flush()
                    os.fsync(descriptor)
                Path(name).replace(file)
            finally:
                Path(name).unlink(missing_ok=True)

    def rename_file(self, old: str, new: str) -> None:
        with _inside(self._storage, new, "storage") as target:
            self._prepare(target)
        with _inside(self._storage, old, "storage") as source:
            source.replace(target)

    def _prepare(self, file: Path) -> None:
        if file == self._storage.resolve():
            raise HostError("the path must name a file in the storage", code="bad_arguments")
        file.parent.mkdir(parents=True, exist_ok=True)
