"""Finds the object behind `module:attribute`."""

import importlib
import importlib.util
import sys
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from qarig.core.errors import CannotRunError, UsageError, suggest


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@cache
def _import_file(path: Path) -> ModuleType:
    """That very file, also where its name belongs to another module, as with `code.py`."""
    if not path.is_file():
        raise UsageError(f"cannot import {path.name}: there is no such file in {path.parent}")
    _search(path.parent)
    try:
        found = importlib.util.find_spec(path.stem)
    except (ImportError, ValueError):
        found = None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(path.stem)
    name = f"qarig_file_{len(sys.modules)}_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    if name.endswith(".py"):
        return _import_file(Path(name).resolve())
    if not name.startswith("qarig."):
        _search(Path.cwd())
    return importlib.import_module(name)


def load(reference: str) -> Any:
    """The module may be a `.py` file, installed, or in the current folder."""
    name, _, attribute = reference.rpartition(":")
    if not name or not attribute:
        raise UsageError(f"{reference!r} is not of the form module:attribute")
    try:
        module = _import(name)
    except (UsageError, CannotRunError):
        raise
    except (Exception, SystemExit) as error:
        missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        kind = UsageError if missing else CannotRunError
        raise kind(f"cannot import {name}: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        hint = suggest(attribute, (n for n in vars(module) if not n.startswith("_")))
        raise UsageError(f"{name} has no attribute {attribute!r}; {hint}") from None
