"""Records what is public, so that a test sees a later break: `python tools/surface.py`."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any

from api import PACKAGES, documented_members
from reference import ROOT, commands, key_rows
from routes import route_lines

from qarig.core import Policy, RunOptions, registry

RECORD = ROOT / "tests/project/public_surface.txt"
INNER_MODULES = (
    "qarig.cli.nox",
    "qarig.core.hooks",
    "qarig.kernel_testing.sync",
    "qarig.plugin_platform.sdk",
    "qarig.reference.kernel",
    "qarig.reference.plugins",
)
"""Public beside each package's top module."""
HOOK_MODULES = ("qarig.core.hooks", "qarig.plugin_platform.hooks")
ADAPTERS = (
    "*/src/qarig/model_conformance/bridges/*.py",
    "*/src/qarig/tool_offload/frameworks/*.py",
)
"""Read as text, because each imports a framework that is not installed."""


def signature(function: Any) -> Iterator[str]:
    """A line for the callable and one for each parameter, so that an added one breaks nothing."""
    # A pydantic model has its fields as its signature only once it has been built.
    getattr(function, "model_rebuild", bool)()
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for position, p in enumerate(parameters):
        place = {
            p.KEYWORD_ONLY: "keyword",
            p.VAR_POSITIONAL: p.kind.name,
            p.VAR_KEYWORD: p.kind.name,
        }
        required = ", required" if p.default is p.empty else ""
        yield f"({p.name}: {place.get(p.kind, position)}{required})"


def name_lines(name: str, value: Any, undocumented: bool) -> Iterator[str]:
    """A public name and, if it is a function or class of ours, its members and parameters."""
    yield name
    ours = "qarig" in str(getattr(value, "__module__", ""))
    members = (
        {name: value} if ours and (inspect.isclass(value) or inspect.isfunction(value)) else {}
    )
    if members or inspect.ismodule(value):
        members |= {f"{name}.{n}": member for n, member in documented_members(value).items()}
    if undocumented and ours and inspect.isclass(value):
        bases = [kind for kind in value.__mro__ if kind.__module__.startswith("qarig")]
        own = {n for kind in bases for n in vars(kind) if not n.startswith(("_", "model_"))}
        members |= {f"{name}.{n}": getattr(value, n, None) for n in own}
    for dotted, member in members.items():
        yield dotted
        yield from (dotted + parameter for parameter in signature(member))


def python_lines(undocumented: bool) -> Iterator[str]:
    for package in (*(f"qarig.{name}" for name in PACKAGES), *INNER_MODULES):
        module = importlib.import_module(package)
        for name in getattr(module, "__all__", ()):
            yield from name_lines(f"python {package}.{name}", getattr(module, name), undocumented)


def hook_lines() -> Iterator[str]:
    for module in map(importlib.import_module, HOOK_MODULES):
        for name, function in vars(module).items():
            if any(mark.endswith("_spec") for mark in getattr(function, "__dict__", ())):
                yield f"hook {name}"
                yield from (f"hook {name}({p})" for p in inspect.signature(function).parameters)


def adapter_lines() -> Iterator[str]:
    for path in (path for glob in ADAPTERS for path in (ROOT / "packages").glob(glob)):
        source = path.read_text()
        public = re.findall(r'"(\w+)"', "".join(re.findall(r"__all__ = \[[^]]*", source)))
        for node in ast.parse(source).body:
            if getattr(node, "name", None) in public:
                yield (
                    name := f"python qarig.{'.'.join(path.with_suffix('').parts[-3:])}.{node.name}"
                )
                makers = [n for n in node.body if getattr(n, "name", "") == "__init__"]
                for arguments in (n.args for n in makers or [node] if hasattr(n, "args")):
                    yield from (f"{name}({a.arg}: {n})" for n, a in enumerate(arguments.args))
                    yield from (f"{name}({a.arg}: keyword)" for a in arguments.kwonlyargs)


def pytest_lines() -> Iterator[str]:
    for point in entry_points(group="pytest11"):
        if point.module.startswith("qarig."):
            source = inspect.getsource(point.load())
            fixtures = re.findall(r"@pytest\.fixture.*\n(?:async )?def ([a-z]\w*)", source)
            yield from (f"fixture {name}" for name in fixtures)
            yield from (f"pytest {flag}" for flag in re.findall(r'"(--qa[\w-]+)"', source))


def public_surface(*, undocumented: bool = False) -> str:
    """A member that `docs/api.md` does not show is no new promise, but may be an old one."""
    lines = [
        *python_lines(undocumented),
        *hook_lines(),
        *adapter_lines(),
        *pytest_lines(),
        *route_lines(),
    ]
    for name, command in commands():
        lines += [f"command {name}", *(f"command {name} {p.opts[0]}" for p in command.params)]
    for name in registry.suites():
        suite = registry.load_suite(name)
        lines += [f"check {name} {check.id}" for check in suite.catalog()]
        lines += [f"key {name}.{row[0].strip('`')}" for row in key_rows(suite.settings)]
    for name, model in {"top": RunOptions, "policy": Policy}.items():
        lines += [f"key {name}.{row[0].strip('`')}" for row in key_rows(model)]
    return "".join(f"{line}\n" for line in sorted(set(lines)))


if __name__ == "__main__":
    # Lines are only ever added: taking one out is a break, and has to be done by hand.
    lines = {*RECORD.read_text().splitlines(), *public_surface().splitlines()}
    RECORD.write_text("".join(f"{line}\n" for line in sorted(lines)))
