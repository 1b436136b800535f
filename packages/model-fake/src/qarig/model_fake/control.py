"""The fake model as a Python object."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from qarig.core import (
    CannotRunError,
    Section,
    UsageError,
    current_sanitizer,
    model_variables,
    read_document,
    register_secret,
    wait_for,
    wait_for_sync,
)
from qarig.core.documents.reading import dotted, problems
from qarig.model_fake.gates import POLL, Gate
from qarig.model_fake.journal import Exchange
from qarig.model_fake.matching import Rule
from qarig.model_fake.options import Options, Rules
from qarig.model_fake.script import Match, Reply, RuleEntry, ScriptEntry
from qarig.model_fake.serving.control_api import SESSIONS
from qarig.model_fake.serving.server import Server
from qarig.model_fake.state import State

S = TypeVar("S", bound=Section)


def _valid(model: type[S], **data: Any) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = [f"{dotted(at)}: {what}" if at else what for at, what in problems(error)]
        raise UsageError("\n".join(lines)) from None


class FakeModel:
    """A running fake. Use it with `with` or `async with`, or call `close`.

    `options` are those of a rules file: `key`, `models`, `allowed_tools`, `context_window`,
    `lenient`, `defects`, `forms` and `journal_size`. Leaving the block checks the scripts,
    unless `verify` is false.

    Where a method takes `**when`, these are the conditions of `Match`.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        verify: bool = True,
        **options: Any,
    ) -> None:
        server = Server(host, port, _valid(Options, **options))
        self._attach(server, server.state, server.origin, server.stop, verify)

    def _attach(
        self, server: Server, state: State, url: str, close: Callable[[], None], verify: bool
    ) -> Self:
        self._server, self._state, self._close, self._verify = server, state, close, verify
        self._made_up_key = f"sk-qarig-{secrets.token_hex(16)}"
        self.url = url
        """The base URL for Anthropic and Google. OpenAI's is this with `/v1`."""
        return self

    @property
    def key(self) -> str:
        """The required key, or else a made-up one."""
        return self._state.options.key or self._made_up_key

    @property
    def journal(self) -> list[Exchange]:
        """The requests for a reply, oldest first: the last `journal_size` of them."""
        return self._state.journal.entries()

    def env(self) -> dict[str, str]:
        """The variables that point the SDKs here."""
        if self.key == self._made_up_key:
            register_secret(self.key)
        return model_variables(self.url, key=self.key)

    def session(self, *, verify: bool | None = None, **options: Any) -> "FakeModel":
        """A fake on the same server with its own URL, rules and journal, and these options."""
        sessions, merged = (
            self._server.sessions,
            _valid(Options, **vars(self._state.options) | options),
        )
        name, state = sessions.open(merged)
        url = self._server.origin + SESSIONS + name
        verify = self._verify if verify is None else verify
        session = FakeModel.__new__(FakeModel)
        return session._attach(self._server, state, url, lambda: sessions.close(name), verify)

    def configure(self, **options: Any) -> None:
        """Change options from the next request on."""
        self._state.configure(_valid(Options, **options).model_dump(exclude_unset=True))

    def rule(self, reply: Reply | str, /, *, times: int | None = None, **when: Any) -> Rule:
        """Answer every request that fits, or the first `times` of them."""
        entry = _valid(RuleEntry, when=when, reply=reply, times=times)
        return self._state.matcher.add(Rule(entry.when, [entry.reply], entry.times))

    def script(self, *replies: Reply | str, **when: Any) -> Rule:
        """Answer the requests that fit, in order. One too many, or too few, fails `verify`."""
        entry = _valid(ScriptEntry, when=when, replies=replies)
        return self._state.matcher.add(Rule(entry.when, entry.replies, len(replies), script=True))

    def hold(
        self,
        reply: Reply | str | None = None,
        /,
        *,
        after: int | None = None,
        times: int | None = 1,
        **when: Any,
    ) -> Gate:
        """Hold the next reply that fits, before its first byte or after so many deltas."""
        reply = reply if isinstance(reply, Reply) else Reply(text=reply)
        gate = self.gate(f"{when or 'any'} #{secrets.token_hex(3)}")
        changes = {"gate": gate.name, "after": reply.after if after is None else after}
        self.rule(_valid(Reply, **vars(reply) | changes), times=times, **when)
        return gate

    def gate(self, name: str) -> Gate:
        """The gate that replies with this `gate` name wait at."""
        return self._state.gate(name)

    def load(self, path: Path | str) -> None:
        """Add the options, rules and scripts of a TOML or JSON file."""
        self._state.load(read_document(Path(path)).parse(Rules))

    def record(self, url: str, path: Path | str) -> None:
        """From now on, pass requests to a real endpoint and add rules to a JSON file."""
        from qarig.model_fake.serving.recording import Recorder

        self._server.app.recorders[self._state] = Recorder(url, Path(path))

    async def wait_for_request(
        self, *, count: int = 1, timeout: float = 10.0, **when: Any
    ) -> Exchange:
        """Wait until the journal has `count` requests that fit, and return the last of them."""
        find, label = self._finder(count, when)
        return await wait_for(find, label=label, timeout=timeout, interval=POLL)

    def wait_for_request_sync(
        self, *, count: int = 1, timeout: float = 10.0, **when: Any
    ) -> Exchange:
        """`wait_for_request` for code without an event loop."""
        find, label = self._finder(count, when)
        return wait_for_sync(find, label=label, timeout=timeout, interval=POLL)

    def _finder(self, count: int, when: Any) -> tuple[Callable[[], Exchange | None], str]:
        match = _valid(Match, **when)
        return lambda: self._state.nth(match, count), f"request {count} with {match}"

    def require_request(self, hint: str = "") -> None:
        """Raise `CannotRunError` if no request has come. `hint` ends the message."""
        if not self.journal:
            raise CannotRunError(self.no_request_message(hint))

    def no_request_message(self, hint: str = "") -> str:
        """The text of `require_request`, for a caller that tells by itself that none came."""
        if route := self._state.journal.unknown_route:
            hint = f"It asked for {route}, which is no route of a model API. {hint}"
        return (
            "the fake model saw no request, so the target may be calling another model. It must "
            f"use {self.url}/v1. A started target gets that as OPENAI_BASE_URL, and without /v1 as "
            f"ANTHROPIC_BASE_URL; `env` maps them to other names. {hint}"
        ).rstrip()

    def verify(self) -> None:
        """Raise `AssertionError` if a script was used up or left unused."""
        if found := self._state.problems():
            raise AssertionError(current_sanitizer().redact_message("\n".join(found)))

    def reset(self) -> None:
        """Forget the rules, the journal and the cache, and release every gate."""
        self._state.reset()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close()
        if self._verify and failure is None:
            self.verify()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.__exit__(failure)
