"""Chooses the reply for a request, and keeps account of the scripts."""

import re
import threading
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from qarig.core.reports.text import count
from qarig.core.sanitize import excerpt
from qarig.model_fake.datamodel import SIDE_DIALECTS, ApiError, Request
from qarig.model_fake.script import Match, Reply

_MOST_PROBLEMS = 20

ReplyFunction = Callable[[Request], Reply]


class Rule:
    """A rule or a script that is in force. `used` counts the requests that it answered."""

    def __init__(
        self,
        when: Match,
        replies: Sequence[Reply | ReplyFunction],
        times: int | None,
        *,
        script: bool = False,
    ) -> None:
        self.when, self.used = when, 0
        self._replies, self._times, self._script = replies, times, script
        self._removed = False

    def remove(self) -> None:
        self._removed = True

    @property
    def _spent(self) -> bool:
        return self._times is not None and self.used >= self._times

    def _fits(self, request: Request) -> bool:
        """A rule for replies is not used up by an embedding, unless it names that dialect."""
        if self._removed or not self.when.fits(request):
            return False
        side = request.dialect in SIDE_DIALECTS
        return bool(self.when.dialect) or all(
            reply.suits(request.dialect) if isinstance(reply, Reply) else not side
            for reply in self._replies
        )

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


def _plain(pattern: str | None) -> str:
    """The text that a recorded pattern stands for."""
    return re.sub(r"\A\(\?s\)\\A|\\Z\Z|\\(.)", lambda match: match[1] or "", pattern or "")


def _nearest_recording(rules: Sequence[Rule], request: Request) -> str:
    def said(rule: Rule) -> str:
        return excerpt(_plain(rule.when.regex) or _plain(rule.when.result_regex))

    def likeness(rule: Rule) -> tuple[int, float]:
        ratio = SequenceMatcher(None, said(rule), excerpt(request.text or request.result_text))
        return -len(list(rule.when.misses(request))), ratio.ratio()

    if not rules:
        return "The recording is empty."
    rule = max(rules, key=likeness)
    words = {"regex": "the text", "result_regex": "the tool results", "contains": "earlier turns"}
    misses = ", ".join(words.get(name, name) for name in rule.when.misses(request))
    return f"The nearest is turn {rule.when.turn or 1}: {said(rule)!r}, which differs in {misses}."


class RuleMatcher:
    """Rules with conditions are tried before those without, each kind in the order given."""

    def __init__(self) -> None:
        self._rules: list[Rule] = []
        self._failures: list[str] = []
        self.replaying = False
        """A recording is loaded, so a request that fits no rule is a failure."""
        self._lock = threading.Lock()

    def add(self, rule: Rule) -> Rule:
        with self._lock:
            live = [r for r in self._rules if not r._removed and (r._script or not r._spent)]
            self._rules = sorted([*live, rule], key=lambda r: not r.when.conditions)
        return rule

    def fail(self, problem: str) -> ApiError:
        """Keep a problem for `verify`. A 400, because an SDK would retry a 500 and hide it."""
        if len(self._failures) < _MOST_PROBLEMS:
            self._failures.append(problem)
        return ApiError(f"qarig fake model: {problem}")

    def has_reply(self, request: Request) -> bool:
        return any(rule._fits(request) and not rule._spent for rule in self._rules)

    def reply_to(self, request: Request) -> Reply | None:
        used_up = None
        for rule in self._rules:
            if not rule._fits(request):
                continue
            if not rule._spent:
                rule.used += 1
                reply = rule._replies[min(rule.used, len(rule._replies)) - 1]
                try:
                    return reply if isinstance(reply, Reply) else reply(request)
                except Exception as error:
                    raise self.fail(f"the function of {rule} raised {error!r}") from None
            used_up = used_up or (rule if rule._script else None)
        if used_up:
            problem = f"{used_up} is used up, but another request came: {_brief(request)}."
            if others := [(r, request) for r in self._rules if r is not used_up and not r._removed]:
                rule, _, difference = _nearest(others)
                problem += f" The nearest other is {rule}; {difference}."
            raise self.fail(problem)
        if self.replaying:
            nearest = _nearest_recording([r for r in self._rules if r.when.regex], request)
            raise self.fail(f"nothing was recorded for {_brief(request)}. {nearest}")
        return None

    def problems(self, requests: Sequence[Request]) -> list[str]:
        found = list(self._failures)
        for rule in self._rules:
            if rule._script and not rule._spent and not rule._removed:
                hint = "No request arrived."
                if requests:
                    _, request, difference = _nearest([(rule, r) for r in reversed(requests)])
                    hint = f"The nearest request was {_brief(request)}; {difference}."
                found.append(f"{rule} was left unused. {hint}")
        return found
