"""The sanitizer: redact first, then cut."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from qarig.core.errors import LeakError, UsageError
from qarig.core.sanitize.events import SHAPE_MATCHER, SplitSecrets, streamed_texts
from qarig.core.sanitize.innocent import is_innocent, looks_like_credential
from qarig.core.sanitize.literals import encode, secret_rule, term_rule
from qarig.core.sanitize.matcher import Matcher, redact
from qarig.core.sanitize.paths import path_rules, root_rule
from qarig.core.sanitize.rules import REDACTED, SECRET_RULES, SHAPES
from qarig.core.sanitize.stream import BLOCK, RedactingStream
from qarig.core.sanitize.values import ValueWalker, is_secret_name

_SHORTEST_SECRET = 4
_SHORTEST_LIMIT = 40
_PIECE = 8 * BLOCK
"""The stream cuts its own blocks, so a larger piece only saves calls."""
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_STARTS_AS_JSON = re.compile(r'[\s\[]*[\[{]\s*"')


@cache
def _built_in(*, paths: bool) -> Matcher:
    return Matcher(SECRET_RULES + path_rules() if paths else SECRET_RULES)


def _cut_place(text: str, room: int) -> int:
    """Not inside a mark, nor inside a string of JSON unless that string alone is too long."""
    if _STARTS_AS_JSON.match(text):
        for string in _JSON_STRING.finditer(text, 0, 2 * room):
            if string.start() < room < string.end() and len(string[0]) < room:
                return string.start()
    mark = text.find(REDACTED, max(0, room - len(REDACTED) + 1), room + len(REDACTED) - 1)
    return mark if mark > 0 else room


class Sanitizer:
    """Redacts text, bytes, nested values and streams. Twice gives the same as once.

    `text` and `value` also cut to `max_string` characters and `max_items` items, and say how much
    they cut. Paths inside `root` become relative to it.
    """

    def __init__(
        self,
        *,
        secrets: Iterable[str] = (),
        forbidden_terms: Iterable[str] = (),
        max_string: int | None = None,
        max_items: int | None = None,
        root: Path | None = None,
    ) -> None:
        self.max_string = None if max_string is None else max(max_string, _SHORTEST_LIMIT)
        self.max_items = None if max_items is None else max(max_items, 3)
        self._root = (root or Path.cwd()).resolve()
        self._project = Matcher([root_rule(self._root)] if root and self._root.name else [])
        self._terms = [term_rule(term.strip()) for term in forbidden_terms if term.strip()]
        self._secrets: tuple[str, ...] = ()
        self._make_matchers()
        self._split = SplitSecrets(lambda: self._exact)
        self.register(*secrets)

    @property
    def secrets(self) -> tuple[str, ...]:
        return self._secrets

    def register(self, *secrets: str) -> None:
        """Hide these exact values from now on, also escaped, in base64, or split over events."""
        new = [s for s in dict.fromkeys(s.strip() for s in secrets) if s and s not in self._secrets]
        if any(len(secret) < _SHORTEST_SECRET for secret in new):
            raise UsageError(
                f"a secret needs at least {_SHORTEST_SECRET} characters: "
                "hiding a shorter one would blank out ordinary text"
            )
        if new:
            self._secrets += tuple(new)
            self._make_matchers()

    def register_variables(self, *names: str) -> None:
        """Register the values of the variables that a user named with `--secret-env`."""
        for name in names:
            if not os.environ.get(name, "").strip():
                raise UsageError(f"--secret-env: the variable {name} is empty or not set")
            self.register(os.environ[name])

    def register_environment(self, environ: Mapping[str, str] = os.environ) -> None:
        """Register each variable that has a secret name and a value like a credential."""
        self.register(
            *(
                value
                for name, value in environ.items()
                if is_secret_name(name)
                and looks_like_credential(encode(value.strip()))
                and not is_innocent(name, encode(value))
            )
        )

    def redact(self, text: str) -> str:
        """Replace secrets, private paths and forbidden terms. Cuts nothing."""
        return self.redact_bytes(encode(text)).decode("utf-8", "surrogatepass")

    def redact_bytes(self, data: bytes) -> bytes:
        """As `redact`, for bytes in any ASCII-compatible encoding, valid or not."""
        data = self._split.hide(data)
        if len(data) <= BLOCK:
            return self._redact_block(data)
        # One buffer, since each further copy of a large input is paid for in page faults.
        stream, output = self._stream(None), io.BytesIO()
        for offset in range(0, len(data), _PIECE):
            output.write(stream.feed(data[offset : offset + _PIECE]))
        output.write(stream.close())
        return output.getvalue()

    def stream(self) -> RedactingStream:
        """A redactor for bytes that arrive in pieces."""
        return self._stream(self._split)

    def text(self, text: str) -> str:
        """Redact, then cut to `max_string`."""
        text = self.redact(text)
        if self.max_string is None or len(text) <= self.max_string:
            return text
        room = self.max_string - len(f"… [cut {len(text)} characters]")
        # The cut itself can make something that a rule matches, such as `.env` from `.environ`.
        for kept in range(_cut_place(text, room), 0, -1):
            short = f"{text[:kept]}… [cut {len(text) - kept} characters]"
            if self.redact(short) == short:
                return short
        return REDACTED

    def value(self, value: object, *, cut: bool = True) -> Any:
        """Any value as JSON data, redacted in keys and values, then cut unless `cut` is false."""
        text, most_items = (self.text, self.max_items) if cut else (self.redact, None)
        return ValueWalker(cache(text), self._split, most_items, self._root).redact(value)

    def leaks(self, text: str, *, shapes: bool = False) -> list[str]:
        """The kinds of registered secret or forbidden term in `text`, never their values.

        With `shapes`, also what is a credential by its shape alone, such as a vendor's key.
        """
        data, kinds = encode(text), set()
        joined = (b"".join(data[a:b] for a, b in pieces) for pieces in streamed_texts(data))
        for one in (data, *joined):
            kinds |= self._exact.kinds(one)
            if shapes:
                kinds |= SHAPE_MATCHER.kinds(one) & SHAPES
        return sorted(kinds)

    def redact_message(self, text: str) -> str:
        """Redact a message for the user's own terminal, where their paths stay readable."""
        data = self._split.hide(encode(text))
        return self._redact_block(data, paths=False).decode("utf-8", "surrogatepass")

    gate = redact_message  # its old name

    @contextmanager
    def activate(self) -> Iterator["Sanitizer"]:
        """Make this the sanitizer of errors, child logs and the terminal, in this context."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def _make_matchers(self) -> None:
        self._exact = Matcher([*self._terms, *map(secret_rule, self._secrets)])
        self._with_paths = self._exact + _built_in(paths=True)
        self._without_paths = self._exact + _built_in(paths=False)

    def _stream(self, split: SplitSecrets | None) -> RedactingStream:
        return RedactingStream(
            self._redact_block,
            lambda: [encode(s) for s in self._secrets if "\n" in s],
            secrets=lambda: self._secrets,
            split=split,
        )

    def _redact_block(self, data: bytes, *, paths: bool = True) -> bytes:
        """Everything that is written passes here, and is checked once more by plain search."""
        if paths and any(self._project.spans(data)):
            # Secrets first: one may hold the project's path.
            data = redact(redact(data, self._exact), self._project)
        safe = redact(data, self._with_paths if paths else self._without_paths)
        for secret in self._secrets:
            if encode(secret) in safe and secret not in REDACTED:
                with Sanitizer().activate():
                    raise LeakError("a registered secret survived redaction; nothing was written")
        return safe


_current: ContextVar[Sanitizer] = ContextVar("qarig_sanitizer")


@cache
def _process_wide() -> Sanitizer:
    sanitizer = Sanitizer()
    sanitizer.register_environment()
    return sanitizer


def current_sanitizer() -> Sanitizer:
    """The running suite's sanitizer, or else one for the whole process."""
    return _current.get(None) or _process_wide()


def register_secret(*secrets: str) -> None:
    """Hide these values in everything that qarig writes from now on."""
    current_sanitizer().register(*secrets)
