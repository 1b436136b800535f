"""Everything that one isolated user of the server has: options, rules, gates, journal, cache."""

import asyncio
import secrets
from typing import Any

from qarig.model_fake.datamodel import SIDE_DIALECTS
from qarig.model_fake.gates import Gate
from qarig.model_fake.generation.cache import PromptCache
from qarig.model_fake.journal import Exchange, Journal
from qarig.model_fake.matching import Rule, RuleMatcher
from qarig.model_fake.options import Options, Rules
from qarig.model_fake.script import Match
from qarig.model_fake.variations.catalog import find_variations

CURRENT = "current"
"""The name that stands for the running test's session, and between tests for the server itself."""


class State:
    def __init__(self, loop: asyncio.AbstractEventLoop, options: Options) -> None:
        self._loop = loop
        self._gates: dict[str, Gate] = {}
        self.options = options
        self.configure({})
        self.reset()

    def configure(self, changes: dict[str, Any]) -> None:
        self.options = Options.model_validate(vars(self.options) | changes)
        self.variations = find_variations([*self.options.forms, *self.options.defects])

    def reset(self) -> None:
        """Forget the rules, the journal and the cache, and let go of what is held."""
        self.release_all()
        self._gates = {}
        self.matcher, self.journal, self.cache = RuleMatcher(), Journal(), PromptCache()

    def release_all(self) -> None:
        for gate in list(self._gates.values()):
            gate.release()

    def load(self, rules: Rules) -> None:
        self.configure(rules.options.model_dump(exclude_unset=True))
        self.matcher.replaying |= rules.recording
        for rule in rules.rules:
            self.matcher.add(Rule(rule.when, [rule.reply], rule.times))
        for script in rules.scripts:
            self.matcher.add(Rule(script.when, script.replies, len(script.replies), script=True))

    def gate(self, name: str) -> Gate:
        return self._gates.setdefault(name, Gate(name, self._loop))

    def nth(self, when: Match, count: int) -> Exchange | None:
        """Embeddings and moderations count only where `when` names their dialect or model."""
        skipped = () if when.dialect or when.model else SIDE_DIALECTS
        entries = (e for e in self.journal.entries() if e.request.dialect not in skipped)
        fitting = [exchange for exchange in entries if when.fits(exchange.request)]
        return fitting[count - 1] if len(fitting) >= count else None

    def problems(self) -> list[str]:
        return self.matcher.problems([exchange.request for exchange in self.journal.entries()])


class Sessions:
    """The states that have a URL of their own on one server, by name."""

    def __init__(self, loop: asyncio.AbstractEventLoop, root: State) -> None:
        self._loop, self._root = loop, root
        self.current = ""
        self._states: dict[str, State] = {}

    def get(self, name: str) -> State | None:
        return (
            self._states.get(self.current, self._root)
            if name == CURRENT
            else self._states.get(name)
        )

    def open(self, options: Options) -> tuple[str, State]:
        name = secrets.token_hex(6)
        self._states[name] = State(self._loop, options)
        return name, self._states[name]

    def close(self, name: str) -> None:
        if state := self._states.pop(name, None):
            state.release_all()
