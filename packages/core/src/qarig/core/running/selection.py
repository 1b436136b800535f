"""The checks that a run's options select."""

from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError, suggest
from qarig.core.registry import extra_checks
from qarig.core.suites.checks import Check
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


def matches(check_id: str, glob: str) -> bool:
    """A glob also selects the ids below it: `chat.tools` is short for `chat.tools.*`."""
    glob = glob.strip().lower()
    return fnmatchcase(check_id, glob) or fnmatchcase(check_id, f"{glob}.*")


def globs_of(options: RunOptions) -> list[str]:
    return [glob for given in options.only for glob in given.split(",") if glob.strip()]


def _refuse_exclusive_keys(suite: Suite[Any, Any], settings: Section) -> None:
    def is_set(key: str) -> bool:
        default = type(settings).model_fields[key].get_default(call_default_factory=True)
        return bool(getattr(settings, key) != default)

    for group in suite.exclusive_keys:
        choices = ([keys] if isinstance(keys, str) else keys for keys in group)
        if len(given := [k for keys in choices if (k := next(filter(is_set, keys), ""))]) > 1:
            raise UsageError(f"give only one of {' and '.join(given)}")


def catalog(suite: Suite[Any, Any]) -> list[Check[Any]]:
    """Every check in any mode, with those that plugins add."""
    extra = {check.id: check for mode in suite.modes for check in extra_checks(suite.name, mode)}
    return [*suite.catalog(), *extra.values()]


def available(suite: Suite[Any, Any], settings: Section) -> list[Check[Any]]:
    """The suite's checks for these settings, and those that plugins add."""
    _refuse_exclusive_keys(suite, settings)
    checks = [*suite.checks(settings), *extra_checks(suite.name, suite.mode(settings))]
    ids = Counter(check.id for check in checks)
    if repeated := [check_id for check_id, count in ids.items() if count > 1]:
        raise UsageError(f"two checks of {suite.name} have the id {repeated[0]}")
    variants = suite.variants(settings)
    return [check for check in checks if not variants or check.variant in (None, *variants)]


def narrow(suite: str, checks: list[Check[Any]], options: RunOptions) -> list[Check[Any]]:
    """Those that `only` and `shard` leave."""
    ids = [check.id for check in checks]
    globs = globs_of(options)
    for glob in globs:
        if not any(matches(check_id, glob) for check_id in ids):
            hint = suggest(glob, ids)
            hint = hint if hint.startswith("did") else "see --list"
            raise UsageError(f"no check of {suite} matches {glob!r}; {hint}")
    if globs:
        checks = [check for check in checks if any(matches(check.id, glob) for glob in globs)]
    if options.shard:
        index, count = map(int, options.shard.split("/"))
        checks = checks[index - 1 :: count]
    return checks


def select(suite: Suite[Any, Any], settings: Section, options: RunOptions) -> list[Check[Any]]:
    return narrow(suite.name, available(suite, settings), options)
