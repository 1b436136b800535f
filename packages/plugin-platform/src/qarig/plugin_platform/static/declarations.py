"""Finds undeclared permissions and config keys in a plugin's source, on paths that no call took."""

import ast
from collections.abc import Iterator, Mapping

from qarig.plugin_platform.guest.loading import snake_case
from qarig.plugin_platform.host_api.methods import NEEDS
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.static.sources import Source, called, literal, sources


def _ends_in(node: ast.AST, name: str) -> bool:
    last = getattr(node, "attr", None) or getattr(node, "id", "")
    return str(last).lstrip("_") == name


def _constants(source: Source) -> dict[str, ast.expr]:
    """Names in capitals that the module assigns."""
    targets: list[tuple[ast.expr, ast.expr]] = []
    for node in source.tree.body:
        if isinstance(node, ast.Assign):
            targets += [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AnnAssign) and node.value:
            targets.append((node.target, node.value))
    return {t.id: value for t, value in targets if isinstance(t, ast.Name) and t.id.isupper()}


def _keys(node: ast.expr, constants: Mapping[str, ast.expr]) -> Iterator[str]:
    if isinstance(node, ast.Name):
        node = constants.get(node.id, node)
    for item in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
        if key := literal(constants.get(getattr(item, "id", ""), item)):
            yield key


def undeclared(package: Descriptor) -> Iterator[tuple[str, str]]:
    """Each as the code that the host would refuse it with, and a message with file and line."""
    manifest = package.manifest
    for source in sources(package.root):
        constants = _constants(source)
        for node in ast.walk(source.tree):
            place = f"{source.path.relative_to(package.root)}:{getattr(node, 'lineno', 1)}"
            reads: list[ast.expr] = []
            if isinstance(node, ast.Subscript) and _ends_in(node.value, "config_snapshot"):
                reads = [node.slice]
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                method, receiver = snake_case(called(node)), node.func.value
                needed = NEEDS.get(method) if _ends_in(receiver, "host") else None
                if needed and needed not in manifest.permissions:
                    yield "denied", f"{place}: {method} needs the permission {needed}"
                from_snapshot = method == "get" and _ends_in(receiver, "config_snapshot")
                if needed == "plugin.config.read" or from_snapshot:
                    reads = [*node.args, *(keyword.value for keyword in node.keywords)][:1]
            for key in (key for read in reads for key in _keys(read, constants)):
                if key not in manifest.config_keys:
                    yield "undeclared_key", f"{place}: the config key {key!r} is not declared"
