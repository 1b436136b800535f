"""Keeps a platform ignorant of its plugins, and the plugins of each other."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from qarig.core.errors import UsageError
from qarig.core.sanitize import excerpt
from qarig.plugin_platform.guest.loading import snake_case
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.static.sources import Source, called, literal, sources

Kind = Literal[
    "imports-plugin",
    "names-plugin",
    "branches-on-plugin",
    "forbidden-symbol",
    "imports-sibling",
    "imports-internals",
    "unreadable",
]

_SDK = "qarig.plugin_platform.sdk"
_PATH_LOADERS = ("spec_from_file_location", "SourceFileLoader", "run_path", "addsitedir")


class Breach(NamedTuple):
    path: Path
    line: int
    kind: Kind
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.kind}: {self.message}"


def _folder_names(package: Descriptor) -> set[str]:
    names = {package.key, package.root.name}
    return names | {name.replace("-", "_") for name in names}


def _lands(source: Source, level: int, name: str) -> Path:
    """Where a relative import leads."""
    base = Path(os.path.normpath(source.path.resolve().joinpath(*[".."] * level)))
    return base.joinpath(*name.split("."))


def _imported(source: Source, level: int, name: str, package: Descriptor) -> bool:
    if level and _lands(source, level, name).is_relative_to(package.root):
        return True
    parts, names = name.split("."), _folder_names(package)
    if not level and parts[0] in names and parts[0] not in sys.stdlib_module_names:
        return True
    return any(a == package.root.parent.name and b in names for a, b in pairwise(parts))


def _is_own(source: Source, level: int, name: str, package: Descriptor) -> bool:
    if level:
        return _lands(source, level, name).is_relative_to(package.root)
    top, folders = name.partition(".")[0], (package.root, package.entry_file.parent)
    return any((folder / top).is_dir() or (folder / f"{top}.py").is_file() for folder in folders)


def _word_pattern(package: Descriptor) -> re.Pattern[str]:
    """Finds any key of the package, as a whole word."""
    manifest = package.manifest
    specs = (*manifest.operations, *manifest.events, *manifest.tasks)
    words = [package.key, *manifest.legacy_aliases, *(s.key for s in specs if "." in s.key)]
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?<![A-Za-z0-9_-])({choices})(?![A-Za-z0-9_-])")


def _conditions(source: Source) -> set[ast.AST]:
    heads: list[ast.AST] = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            heads.append(node)
        elif isinstance(node, ast.If | ast.IfExp | ast.While):
            heads.append(node.test)
    return {inner for head in heads for inner in ast.walk(head)}


def _mentions(source: Source, package: Descriptor, conditions: set[ast.AST]) -> Iterator[Breach]:
    pattern = _word_pattern(package)
    for node, text in source.texts():
        # In a sentence, a key that is an ordinary word is taken for that word.
        is_sentence = len(text.split()) > 1
        if keys := [key for key in pattern.findall(text) if not (is_sentence and key.isalpha())]:
            kind: Kind = "branches-on-plugin" if node in conditions else "names-plugin"
            yield Breach(source.path, node.lineno, kind, f"{keys[0]!r} belongs to {package.key}")
    word = package.key.replace("-", "_")
    for line, name in source.names():
        words = f"_{snake_case(name)}_"
        # For a key that is an ordinary word, a plain variable of that name tells nothing.
        telling = not word.isalpha() or name[0].isupper() or "_plugin_" in words
        if f"_{word}_" in words and telling:
            yield Breach(source.path, line, "names-plugin", f"{name} is named for {package.key}")


def _symbols(source: Source) -> Iterator[tuple[int, str]]:
    """All that a forbidden glob may match: identifiers, strings, imports and `a.b.c` chains."""
    yield from source.names()
    yield from ((node.lineno, text) for node, text in source.texts())
    yield from ((line, name) for line, _, name in source.imports())
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Attribute):
            yield node.lineno, ast.unparse(node)


def _platform_breaches(
    source: Source, packages: Sequence[Descriptor], forbid: Sequence[str]
) -> Iterator[Breach]:
    conditions, imports = _conditions(source), list(source.imports())
    for package in packages:
        lines = {line for line, level, name in imports if _imported(source, level, name, package)}
        for line in lines:
            yield Breach(source.path, line, "imports-plugin", f"imports {package.key}")
        yield from (b for b in _mentions(source, package, conditions) if b.line not in lines)
    for line, name in _symbols(source) if forbid else ():
        if any(fnmatchcase(name, pattern) for pattern in forbid):
            yield Breach(source.path, line, "forbidden-symbol", f"{excerpt(name, 80)} is forbidden")


def _platform_modules(folder: Path) -> set[str]:
    """The names under which a folder's code could be imported."""
    folder = folder.resolve()
    packages = takewhile(lambda parent: (parent / "__init__.py").exists(), folder.parents)
    dotted = ".".join(reversed([folder.stem, *(package.name for package in packages)]))
    inner = [] if folder.is_file() or (folder / "__init__.py").exists() else folder.iterdir()
    modules = {p.stem for p in inner if p.suffix == ".py" or any(p.glob("**/*.py"))}
    return {folder.stem, dotted, *modules} - sys.stdlib_module_names


def _is_under(name: str, modules: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)


def _path_loads(source: Source) -> Iterator[tuple[int, set[str]]]:
    """Calls that load code by path or widen `sys.path`, with the path's literal segments."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Call) and (
            called(node) in _PATH_LOADERS or ast.unparse(node.func).startswith("sys.path.")
        ):
            texts = filter(None, map(literal, ast.walk(node)))
            yield node.lineno, {part for text in texts for part in re.split(r"[/\\]", text)}


def _plugin_breaches(
    source: Source,
    package: Descriptor,
    others: Sequence[Descriptor],
    internals: set[str],
    public: Sequence[str],
) -> Iterator[Breach]:
    for line, level, name in source.imports():
        if _is_own(source, level, name, package):
            continue
        sibling = next((other for other in others if _imported(source, level, name, other)), None)
        if sibling:
            yield Breach(source.path, line, "imports-sibling", f"imports the plugin {sibling.key}")
        elif (level or _is_under(name, internals)) and not _is_under(name, [_SDK, *public]):
            yield Breach(source.path, line, "imports-internals", f"imports {'.' * level}{name}")
    for line, segments in _path_loads(source):
        for other in (other for other in others if segments & _folder_names(other)):
            yield Breach(source.path, line, "imports-sibling", f"loads the plugin {other.key}")


def run_gate(
    packages: Sequence[Descriptor],
    *,
    platform: Sequence[Path] = (),
    forbid: Sequence[str] = (),
    public: Sequence[str] = (),
) -> list[Breach]:
    """`forbid` are globs of symbols. `public` are the platform's modules that plugins may use."""
    breaches: list[Breach] = []
    seen: list[Source] = []
    internals = {"qarig"}
    for folder in platform:
        if not (found := sources(folder, without=[package.root for package in packages])):
            raise UsageError(f"there is no Python file of a platform in {folder}")
        internals |= _platform_modules(folder)
        breaches += [b for source in found for b in _platform_breaches(source, packages, forbid)]
        seen += found
    for package in packages:
        others = [other for other in packages if other is not package]
        for source in sources(package.root):
            breaches += _plugin_breaches(source, package, others, internals, public)
            seen.append(source)
    breaches += [Breach(s.path, s.fault[0], "unreadable", s.fault[1]) for s in seen if s.fault]
    return sorted(set(breaches))
