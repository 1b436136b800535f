"""Lets a package list its public names without importing them at start-up."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


def lazy_exports(package: str) -> Callable[[str], Any]:
    """A module `__getattr__` that performs, on first use, the imports under `TYPE_CHECKING`.

    So each name is written down once, where type checkers and editors see it too.
    """

    @cache
    def homes() -> dict[str, tuple[str, str]]:
        import ast

        tree = ast.parse(Path(sys.modules[package].__file__ or "").read_bytes())
        blocks = [node for node in tree.body if isinstance(node, ast.If)]
        imports = [n for block in blocks for n in block.body if isinstance(n, ast.ImportFrom)]
        return {a.asname or a.name: (n.module or "", a.name) for n in imports for a in n.names}

    def resolve(name: str) -> Any:
        if name not in sys.modules[package].__all__:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, attribute = homes()[name]
        value = getattr(__import__(module, fromlist=[attribute]), attribute)
        setattr(sys.modules[package], name, value)
        return value

    return resolve
