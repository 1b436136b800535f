"""Chooses the reply for a request, and keeps account of the scripts."""

import threading
from collections.abc import Sequence

from qarig.core.reports.text import count
from qarig.core.sanitize import excerpt
from qarig.model_fake.datamodel import ApiError, Request
from qarig.model_fake.script import Match, Reply

_MOST_PROBLEMS = 20


class Rule:
    """A rule or a script that is in force. `used` counts the requests that it answered."""

    def __init__(
        self, when: Match, replies: Sequence[Reply], times: int | None, *, script: bool = False
    ) -> None:
        self.when, self.used = when, 0
        self._replies, self._times, self._script = replies, times, script
        self._removed = False

    def remove(self) -> None:
        self._removed = True

    @property
    def _spent(self) -> bool:
        return self._times is not None and self.used >= self._times

    def __str__(self) -> str:
        used = (
            f"{self.used} of {self._times} used"
            if self._times
            else f"used {count(self.used, 'time')}"
        )
        return f"the {'script' if self._script else 'rule'} for {self.when} ({used})"


def _brief(request: Request) -> str:
    text = request.text or " ".join(block.text for block in request.results)
    return f"turn {request.turn} on {request.model}: {excerpt(text)!r}"


def _nearest(pairs: Sequence[tuple[Rule, Request]]) -> tuple[Rule, Request, str]:
    rule, request = min(pairs, key=lambda pair: len(list(pair[0].when.misses(pair[1]))))
    misses = ", ".join(rule.when.misses(request))
    return rule, request, f"it differs in {misses}" if misses else "it fits"


class RuleMatcher:
    """Rules with conditions are tried before those without, each kind in the order given."""

    def __init__(self) -> None:
        self._rules: list[Rule] = []
        self._overruns: list[str] = []
        self._lock = threading.Lock()

    def add(self, rule: Rule) -> Rule:
        with self._lock:
            live = [r for r in self._rules if not r._removed and (r._script or not r._spent)]
            self._rules = sorted([*live, rule], key=lambda r: not r.when.conditions)
        return rule

    def reply_to(self, request: Request) -> Reply | None:
        used_up = None
        for rule in self._rules:
            if rule._removed or not rule.when.fits(request):
                continue
            if not rule._spent:
                rule.used += 1
                return rule._replies[min(rule.used, len(rule._replies)) - 1]
            used_up = used_up or (rule if rule._script else None)
        if used_up is None:
            return None
        problem = f"{used_up} is used up, but another request came: {_brief(request)}."
        if others := [(r, request) for r in self._rules if r is not used_up and not r._removed]:
            rule, _, difference = _nearest(others)
            problem += f" The nearest other is {rule}; {difference}."
        if len(self._overruns) < _MOST_PROBLEMS:
            self._overruns.append(problem)
        # A 400, because an SDK would retry a 500 and hide the cause.
        raise ApiError(f"qarig fake model: {problem}")

    def problems(self, requests: Sequence[Request]) -> list[str]:
        found = list(self._overruns)
        for rule in self._rules:
            if rule._script and not rule._spent and not rule._removed:
                hint = "No request arrived."
                if requests:
                    _, request, difference = _nearest([(rule, r) for r in reversed(requests)])
                    hint = f"The nearest request was {_brief(request)}; {difference}."
                found.append(f"{rule} was left unused. {hint}")
        return found
