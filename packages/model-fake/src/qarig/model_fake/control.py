"""The fake model as a Python object."""

import inspect
import secrets
from collections.abc import Callable, Mapping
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
from qarig.model_fake.matching import ReplyFunction, Rule
from qarig.model_fake.options import Options, Rules
from qarig.model_fake.positions import Place
from qarig.model_fake.script import Match, Reply, RuleEntry, ScriptEntry, ToolCall
from qarig.model_fake.serving.control_api import SESSIONS
from qarig.model_fake.serving.server import Server
from qarig.model_fake.state import CURRENT, State

S = TypeVar("S", bound=Section)


def _valid(model: type[S], **data: Any) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = [f"{dotted(at)}: {what}" if at else what for at, what in problems(error)]
        raise UsageError("\n".join(lines)) from None


def _as_reply(given: object) -> Reply:
    if isinstance(given, Reply):
        return given
    if isinstance(given, str | ToolCall) or given is None:
        return _valid(Reply, blocks=[given]) if isinstance(given, ToolCall) else Reply(text=given)
    if isinstance(given, dict) and given and all(Reply.field_for(str(key)) for key in given):
        return _valid(Reply, **given)
    return _valid(Reply, output=given)


def _as_entry(given: object) -> Reply | ReplyFunction:
    if inspect.iscoroutinefunction(given):
        raise UsageError("a reply's function is called in the server's thread: leave out `async`")
    return (lambda request: _as_reply(given(request))) if callable(given) else _as_reply(given)


class FakeModel:
    """A running fake. Use it with `with` or `async with`, or call `close`.

    `options` are those of a rules file. With `tls` it serves HTTPS, which `env()` makes clients
    trust. Leaving the block checks the scripts, unless `verify` is false.

    A reply is a `Reply`, a text, a `ToolCall`, an object that becomes JSON, or a function from the
    `Request` to one of these. Where a method takes `**when`, these are its conditions.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        verify: bool = True,
        tls: bool = False,
        **options: Any,
    ) -> None:
        server = Server(host, port, _valid(Options, **options), tls=tls)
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
        """The requests and what became of them, oldest first: the last `journal_size` of them."""
        return self._state.journal.entries()

    def env(self) -> dict[str, str]:
        """The variables that point the SDKs here."""
        if self.key == self._made_up_key:
            register_secret(self.key)
        return model_variables(self.url, key=self.key) | self._server.trust_variables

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

    def rule(self, reply: object, /, *, times: int | None = None, **when: Any) -> Rule:
        """Answer every request that fits, or the first `times` of them."""
        entry = _valid(RuleEntry, when=when, reply="", times=times)
        return self._state.matcher.add(Rule(entry.when, [_as_entry(reply)], entry.times))

    def script(self, *replies: object, **when: Any) -> Rule:
        """Answer the requests that fit, in order. One too many, or too few, fails `verify`."""
        entry = _valid(ScriptEntry, when=when, replies=[""] * len(replies))
        entries = [_as_entry(reply) for reply in replies]
        return self._state.matcher.add(Rule(entry.when, entries, len(replies), script=True))

    def hold(
        self,
        reply: object = None,
        /,
        *,
        after: int | Place | None = None,
        times: int | None = 1,
        **when: Any,
    ) -> Gate:
        """Hold the next reply that fits: before its first byte, or `after` deltas or a place."""
        gate, entry = self.gate(f"{when or 'any'} #{secrets.token_hex(3)}"), _as_entry(reply)

        def held(plain: Reply) -> Reply:
            changes = {"gate": gate.name, "after": plain.after if after is None else after}
            return _valid(Reply, **vars(plain) | changes)

        gated = held(entry) if isinstance(entry, Reply) else lambda request: held(entry(request))
        self.rule(gated, times=times, **when)
        return gate

    def gate(self, name: str) -> Gate:
        """The gate that replies with this `gate` name wait at."""
        return self._state.gate(name)

    def load(self, path: Path | str) -> None:
        """Add the options, rules and scripts of a TOML or JSON file."""
        self._state.load(read_document(Path(path)).parse(Rules))

    def record(self, url: str, path: Path | str) -> None:
        """From now on, pass requests to a real endpoint and add rules to a JSON file."""
        self._record(url, Path(path), keys={}, only_new=False)

    def _record(self, url: str, path: Path, *, keys: Mapping[str, str], only_new: bool) -> None:
        from qarig.model_fake.serving.relay import Recorder

        real_keys = {(dialect, self.key): key for dialect, key in keys.items()}
        self._server.app.recorders[self._state] = Recorder(url, path, real_keys, only_new)

    @property
    def _current_url(self) -> str:
        """It leads to whichever session last called `_make_current`."""
        return self._server.origin + SESSIONS + CURRENT

    def _make_current(self) -> None:
        self._server.sessions.current = self.url.rpartition("/")[2]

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
        """Raise `AssertionError` if a script was used up or left unused, or a recording failed."""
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
