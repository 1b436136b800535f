"""Imports an entry by its path, and finds the handlers of what it creates."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

KINDS = {"operations": "execute_operation", "events": "handle_event", "tasks": "execute_operation"}
"""Each kind of handler, and the method that serves where the named one is missing."""


class ContractError(Exception):
    """The entry is not shaped as a plugin must be."""


class Modules:
    """A plugin's modules, which may import each other relatively or by bare name."""

    def __init__(self, root: str, entry_file: str) -> None:
        self._root, self._entry = Path(root), Path(entry_file)
        self._package = f"_plugin_{os.urandom(4).hex()}"
        self._folders = list(dict.fromkeys([str(self._entry.parent), root]))

    def load(self) -> ModuleType:
        relative = self._entry.relative_to(self._root)
        spec = importlib.util.spec_from_file_location(self._name(relative), self._entry)
        if not self._entry.is_file():
            raise ContractError(f"the entry {relative} does not exist")
        if spec is None or spec.loader is None:
            raise ContractError(f"the entry {relative} is not a Python file")
        sys.path[:0] = self._folders
        package = sys.modules[self._package] = ModuleType(self._package)
        package.__path__ = [str(self._root)]
        if parent := spec.name.rpartition(".")[0]:
            importlib.import_module(parent)
        if spec.name in sys.modules and spec.name != self._package:
            return sys.modules[spec.name]
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _name(self, relative: Path) -> str:
        last = [] if relative.stem == "__init__" else [relative.stem.replace(".", "_")]
        return ".".join([self._package, *relative.parent.parts, *last])

    def forget(self, earlier: set[str]) -> None:
        """After a run in the host's process, so that the next plugin gets its own modules."""
        for folder in self._folders:
            if folder in sys.path:
                sys.path.remove(folder)
        for name in set(sys.modules) - earlier:
            file = Path(getattr(sys.modules[name], "__file__", None) or "/")
            own = file.is_relative_to(self._root) and "site-packages" not in file.parts
            if own or name.startswith(self._package):
                del sys.modules[name]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def method(plugin: object, name: str) -> Callable[..., Any] | None:
    found = (getattr(plugin, spelling, None) for spelling in (name, snake_case(name)))
    return next((candidate for candidate in found if callable(candidate)), None)


def find_handlers(
    plugin: object, manifest: Mapping[str, Any]
) -> dict[str, Callable[..., Any] | None]:
    """By scope, which is `kind:key`."""
    handlers: dict[str, Callable[..., Any] | None] = {}
    for kind, general in KINDS.items():
        for spec in manifest[kind]:
            handler, fallback = method(plugin, spec["handlerName"]), method(plugin, general)
            if handler is None and fallback is not None:
                handler = partial(fallback, spec["key"])
            handlers[f"{kind}:{spec['key']}"] = handler
    return handlers
