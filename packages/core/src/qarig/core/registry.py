"""What the installed plugins offer. A broken one is named and left out."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, entry_points, requires
from typing import TYPE_CHECKING, Any

import pluggy

from qarig.core import hooks
from qarig.core.errors import CannotRunError, UsageError, suggest
from qarig.core.references import load

if TYPE_CHECKING:
    from qarig.core.suites.checks import Check
    from qarig.core.suites.defects import SelfTestCase
    from qarig.core.suites.suite import Suite

BROKEN: dict[str, str] = {}
"""Each plugin that failed, with the reason."""
WARNINGS: list[str] = []
"""What is wrong with plugins that still work."""


def install_line(*folders: str) -> str:
    """For these packages, or for all. By path: an index could serve a stranger's under our name."""
    paths = " ".join(f"./packages/{folder}" for folder in ("core", *folders)) if folders else "."
    return f"in a qarig checkout, run: pip install {paths}"


def missing_extra(folder: str, extra: str) -> CannotRunError:
    """For the package in this folder, whether it was installed alone or in the bundle."""
    try:
        needs = " ".join(requires(f"qarig-{folder}") or ())
        line = install_line(*re.findall(r"qarig-(?!core)([a-z-]+)", needs), folder)
    except PackageNotFoundError:
        line = install_line()
    return CannotRunError(f"this needs the extra {extra}; {line}'[{extra}]'")


def _mark_broken(plugin: str, error: BaseException) -> None:
    if plugin not in BROKEN:
        from qarig.core.sanitize import current_sanitizer

        BROKEN[plugin] = current_sanitizer().redact_message(f"{type(error).__name__}: {error}")
        print(f"qa: the plugin {plugin!r} is broken: {BROKEN[plugin]!r}", file=sys.stderr)


def _warn_of_unknown_hooks(manager: pluggy.PluginManager) -> None:
    """pluggy's `check_pending` would stop at the first, and suggest nothing."""
    callers = vars(manager.hook)
    known = [name for name, caller in callers.items() if caller.has_spec()]
    for name, caller in callers.items():
        for offer in caller.get_hookimpls():
            if name not in known and not offer.optionalhook:
                problem = f"the plugin {offer.plugin_name!r} has the unknown hook {name!r}"
                WARNINGS.append(f"{problem}; {suggest(name, known)}")
                print(f"qa: {WARNINGS[-1]}", file=sys.stderr)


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
    _warn_of_unknown_hooks(manager)
    return manager


def _offers(hook: str, **arguments: str) -> Iterator[Any]:
    """Each plugin is called apart, because pluggy would stop at the first that raises."""
    for offer in getattr(plugins().hook, hook).get_hookimpls():
        given = arguments
        if hook == "qa_targets" and arguments["mode"] and "mode" not in offer.argnames:
            given = {"suite": "{suite}-{mode}".format(**arguments)}  # its name before modes
        try:
            answer = offer.function(*(given[name] for name in offer.argnames)) or ()
            yield from list(answer.items() if hasattr(answer, "items") else answer)
        except Exception as error:
            _mark_broken(offer.plugin_name, error)


def commands() -> dict[str, hooks.Command | hooks.SuiteInfo]:
    offers = (*_offers("qa_suites"), *_offers("qa_commands"))
    return {c.name: c for c in offers if isinstance(c, hooks.Command | hooks.SuiteInfo)}


def suites() -> dict[str, str]:
    """Each name with its reference."""
    return dict(sorted((offer[0], offer[-1]) for offer in _offers("qa_suites")))


def known_suites() -> list[str]:
    """Also those not installed, so that one config file serves every environment."""
    return sorted({*suites(), *dict(_offers("qa_install_hints"))})


def load_suite(name: str) -> "Suite[Any, Any]":
    if name in (found := suites()):
        suite: Suite[Any, Any] = load(found[name])
        return suite
    if hint := dict(_offers("qa_install_hints")).get(name):
        raise CannotRunError(f"the suite {name} is not installed; {hint}")
    raise UsageError(f"there is no suite {name!r}; {suggest(name, found)}")


def _named(kind: str, suite: str, name: str, mode: str = "") -> Any:
    if ":" in name:
        return load(name)
    offered = dict(_offers(f"qa_{kind}s", suite=suite, mode=mode))
    if reference := offered.get(name.lower()):
        return load(reference)
    if name == "reference":
        raise CannotRunError(
            f"the built-in {kind} of {suite} is not installed. Name your own, or {install_line()}"
        )
    raise UsageError(f"there is no {kind} {name!r}; {suggest(name, offered)} (or give module:attr)")


def load_target(suite: str, name: str = "reference", *, mode: str = "") -> Any:
    """A target that a plugin offers by name, or the object behind `module:attribute`."""
    return _named("target", suite, name, mode)


def load_driver(suite: str, name: str) -> Any:
    """A driver that a plugin offers by name, or the object behind `module:attribute`."""
    return _named("driver", suite, name)


def extra_checks(suite: str, mode: str) -> "list[Check[Any]]":
    return _complete("qa_checks", suite=suite, mode=mode)


def selftest_cases(suite: str) -> "list[SelfTestCase]":
    return _complete("qa_selftest_cases", suite=suite) + _complete("qa_trials", suite=suite)


def _complete(hook: str, **arguments: str) -> list[Any]:
    """A run must not pass because the plugin that held its checks broke."""
    callers = {offer.plugin_name for offer in getattr(plugins().hook, hook).get_hookimpls()}
    found = list(_offers(hook, **arguments))
    if broken := sorted(callers & set(BROKEN)):
        raise CannotRunError(f"the plugin {broken[0]!r} is broken: {BROKEN[broken[0]]}")
    return found
