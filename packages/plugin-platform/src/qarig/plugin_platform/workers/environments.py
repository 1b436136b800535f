"""A plugin with `dependencies` runs in a virtual environment that uv builds and we keep."""

import asyncio
import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from qarig.core.cache import cache_folder
from qarig.core.errors import CannotRunError
from qarig.core.processes.child import Child
from qarig.core.waiting import wait_for
from qarig.plugin_platform.host_api.host import Host

_LIMIT = 600.0
_SOURCES = ("UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INDEX", "UV_INDEX_URL")


def _folder(dependencies: Sequence[str]) -> Path:
    cache = cache_folder("plugin-environments").absolute()
    python = os.path.realpath(sys.executable), sys.version
    key = repr((sorted(dependencies), python, [os.environ.get(name) for name in _SOURCES]))
    return cache / hashlib.sha256(key.encode()).hexdigest()[:24]


async def _uv(folder: Path, *arguments: str | Path) -> None:
    places = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    if not (uv := shutil.which("uv", path=places)):
        raise CannotRunError("uv is not installed; `pip install uv` gives it")
    with Child([uv, "--quiet", *arguments], name="uv", env=dict(os.environ), cwd=folder) as child:
        await wait_for(lambda: not child.running, timeout=_LIMIT, interval=0.02)
        if child.wait(timeout=_LIMIT):
            raise CannotRunError(f"uv could not install them:\n{child.tail()}")


async def python_for(dependencies: Sequence[str], host: Host) -> Path:
    """The interpreter that has these packages. Plugins with the same list share it."""
    if not host.allow_installs:
        raise CannotRunError("the host allows no installs; see allow_installs")
    folder = _folder(dependencies)
    python, ready = folder / "bin" / "python", folder / "ready"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"), timeout=0)

    def take_lock() -> bool:
        with suppress(Timeout):
            lock.acquire()
        return lock.is_locked

    await wait_for(take_lock, timeout=2 * _LIMIT, interval=0.05)
    try:
        # An environment cannot be moved, so it is built in its place and marked last.
        if not (ready.exists() and python.exists()):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            await _uv(folder.parent, "venv", "--no-project", "--python", sys.executable, folder)
            install = ("pip", "install", "--compile-bytecode", "--python", python)
            await _uv(folder, *install, "--", *dependencies)
            ready.touch()
    finally:
        lock.release()
    return python
