"""Python files as syntax trees. None is run."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qarig.plugin_platform.packages.content import content_files

_IMPORTERS = ("import_module", "__import__", "importorskip", "run_module")


def called(node: ast.Call) -> str:
    """The last part of the name that is called."""
    return str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))


def literal(node: ast.AST | None) -> str | None:
    """The text of a constant, or of constants that are added or joined in an f-string."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    parts: Sequence[ast.AST] = ()
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        parts = (node.left, node.right)
    elif isinstance(node, ast.JoinedStr):
        parts = [
            getattr(p, "value", p) if type(p) is ast.FormattedValue else p for p in node.values
        ]
    texts = [literal(part) for part in parts]
    return "".join(filter(None, texts)) if texts and None not in texts else None


@dataclass(frozen=True)
class Source:
    path: Path
    tree: ast.Module
    fault: tuple[int, str] | None = None
    """The line and the reason, if the file could not be parsed. The tree is then empty."""

    def imports(self) -> Iterator[tuple[int, int, str]]:
        """Each line, number of leading dots and dotted name. `from a import b` gives `a.b`."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from ((node.lineno, 0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                yield from ((node.lineno, node.level, prefix + a.name) for a in node.names)
            elif isinstance(node, ast.Call) and called(node) in _IMPORTERS:
                arguments = [*node.args, *(k.value for k in node.keywords if k.arg == "name")]
                if arguments and (name := literal(arguments[0])):
                    yield node.lineno, len(name) - len(name.lstrip(".")), name.lstrip(".")

    def texts(self) -> Iterator[tuple[ast.expr, str]]:
        """The string literals that the program uses, so without docstrings."""
        prose = {node.value for node in ast.walk(self.tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.expr) and node not in prose and (text := literal(node)):
                yield node, text

    def names(self) -> Iterator[tuple[int, str]]:
        """Every identifier that is defined or used."""
        for node in ast.walk(self.tree):
            for field in ("id", "attr", "name", "asname", "arg", "module"):
                if isinstance(name := getattr(node, field, None), str):
                    yield from ((getattr(node, "lineno", 1), part) for part in name.split("."))


def _parse(path: Path) -> Source:
    try:
        with warnings.catch_warnings(action="ignore"):
            return Source(path, ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError) as error:
        fault = getattr(error, "lineno", None) or 1, str(getattr(error, "msg", error))
        return Source(path, ast.Module([], []), fault)


def _is_test(path: Path) -> bool:
    named = path.match("test_*.py") or path.match("*_test.py") or path.name == "conftest.py"
    return named or "tests" in path.parts


def sources(root: Path, *, without: Sequence[Path] = ()) -> list[Source]:
    """The Python files under `root`, but not tests, which may use what they like."""
    if root.is_file():
        return [_parse(root)]
    return [
        _parse(path)
        for path in content_files(root)
        if path.suffix == ".py"
        and not _is_test(path.relative_to(root))
        and not any(path.resolve().is_relative_to(other) for other in without)
    ]
