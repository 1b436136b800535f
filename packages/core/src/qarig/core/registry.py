"""What the installed plugins offer. A broken one is named and left out."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import pluggy

from qarig.core import hooks
from qarig.core.errors import CannotRunError, UsageError, suggest
from qarig.core.references import load

if TYPE_CHECKING:
    from qarig.core.running.selftest import Trial
    from qarig.core.suites.checks import Check
    from qarig.core.suites.suite import Suite

BROKEN: dict[str, str] = {}
"""Each plugin that failed, with the reason."""

SUITE_PACKAGES = {
    "conformance": ("model-conformance", "model-fake"),
    "kernel": ("kernel-testing", "model-fake"),
    "loop": ("student-loop", "model-fake", "wire-log"),
    "offload": ("tool-offload",),
    "plugins": ("plugin-platform",),
    "wire": ("wire-log",),
}
COMMAND_PACKAGES = {**SUITE_PACKAGES, "fake": ("model-fake",), "ledger": SUITE_PACKAGES["loop"]}
"""The folders under `packages/` that each first-party command needs beside core."""


def install_line(*folders: str) -> str:
    """For these packages, or for all. By path: an index could serve a stranger's under our name."""
    paths = " ".join(f"./packages/{folder}" for folder in ("core", *folders)) if folders else "."
    return f"in a qarig checkout, run: pip install {paths}"


def missing_extra(folder: str, extra: str) -> CannotRunError:
    needed = next(folders for folders in SUITE_PACKAGES.values() if folders[0] == folder)
    line = install_line(*needed[1:], folder)
    return CannotRunError(f"this needs the extra {extra}; {line}'[{extra}]'")


def _mark_broken(plugin: str, error: BaseException) -> None:
    if plugin not in BROKEN:
        from qarig.core.sanitize import current_sanitizer

        BROKEN[plugin] = current_sanitizer().redact_message(f"{type(error).__name__}: {error}")
        print(f"qa: the plugin {plugin!r} is broken: {BROKEN[plugin]!r}", file=sys.stderr)


@cache
def plugins() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("qarig")
    manager.add_hookspecs(hooks)
    for point in sorted(entry_points(group="qarig"), key=lambda point: point.name):
        try:
            if not manager.is_registered(module := point.load()):
                manager.register(module, point.name)
        except (Exception, SystemExit) as error:
            _mark_broken(point.name, error)
    return manager


def _offers(hook: str, **arguments: str) -> Iterator[Any]:
    """Each plugin is called apart, because pluggy would stop at the first that raises."""
    for offer in getattr(plugins().hook, hook).get_hookimpls():
        try:
            answer = offer.function(*(arguments[name] for name in offer.argnames)) or ()
            yield from list(answer.items() if hasattr(answer, "items") else answer)
        except Exception as error:
            _mark_broken(offer.plugin_name, error)


def commands() -> dict[str, hooks.Command]:
    return {c.name: c for c in _offers("qa_commands") if isinstance(c, hooks.Command)}


def suites() -> dict[str, str]:
    return dict(sorted(_offers("qa_suites")))


def known_suites() -> list[str]:
    """Also those not installed, so that one config file serves every environment."""
    return sorted({*suites(), *SUITE_PACKAGES})


def load_suite(name: str) -> "Suite[Any, Any]":
    if name in (found := suites()):
        suite: Suite[Any, Any] = load(found[name])
        return suite
    if name in SUITE_PACKAGES:
        hint = install_line(*SUITE_PACKAGES[name])
        raise CannotRunError(f"the suite {name} is not installed; {hint}")
    raise UsageError(f"there is no suite {name!r}; {suggest(name, found)}")


def _named(kind: str, suite: str, name: str) -> Any:
    if ":" in name:
        return load(name)
    offered = dict(_offers(f"qa_{kind}s", suite=suite))
    if reference := offered.get(name.lower()):
        return load(reference)
    if name == "reference":
        raise CannotRunError(
            f"the built-in {kind} of {suite} is not installed. Name your own, or {install_line()}"
        )
    raise UsageError(f"there is no {kind} {name!r}; {suggest(name, offered)} (or give module:attr)")


def load_target(suite: str, name: str = "reference") -> Any:
    """A target that a plugin offers by name, or the object behind `module:attribute`."""
    return _named("target", suite, name)


def load_driver(suite: str, name: str) -> Any:
    """A driver that a plugin offers by name, or the object behind `module:attribute`."""
    return _named("driver", suite, name)


def extra_checks(suite: str) -> "list[Check[Any]]":
    return _complete("qa_checks", suite)


def trials(suite: str) -> "list[Trial]":
    return _complete("qa_trials", suite)


def _complete(hook: str, suite: str) -> list[Any]:
    """A run must not pass because the plugin that held its checks broke."""
    callers = {offer.plugin_name for offer in getattr(plugins().hook, hook).get_hookimpls()}
    found = list(_offers(hook, suite=suite))
    if broken := sorted(callers & set(BROKEN)):
        raise CannotRunError(f"the plugin {broken[0]!r} is broken: {BROKEN[broken[0]]}")
    return found
