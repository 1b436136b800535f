"""Applies rules to bytes in linear time."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import re2

from qarig.core.sanitize.rules import MARK, Rule, Span

_MOST_PASSES = 16
_CONTEXT = 128
_LINE_TEXT = re.compile(rb"[^\s][^\r\n]*")
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*(\\(?:u[0-9a-fA-F]{0,3})?)\Z")
_JSON_ESCAPE = re.compile(rb'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')


@cache
def _options() -> Any:
    options = re2.Options()
    # In UTF-8 mode RE2 stops at the first invalid byte.
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 256 << 20
    options.log_errors = False
    return options


def compile_pattern(pattern: str) -> Any:
    return re2.compile(pattern.encode("latin-1"), _options())


class Matcher:
    """One pass tells which rules occur at all; only those then search for their place.

    Rules search one by one because in a single alternation a long near-match of one rule is
    scanned again after every match of another, which is quadratic.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._compiled: dict[int, Any] = {}

    def __add__(self, other: "Matcher") -> "Matcher":
        """Both in one pass, which takes no longer than a pass for either."""
        return Matcher([*self._rules, *other._rules]) if self._rules else other

    @cached_property
    def _any(self) -> Any:
        patterns = re2.Set.SearchSet(_options())
        for rule in self._rules:
            patterns.Add(rule.pattern.encode("latin-1"))
        patterns.Compile()
        return patterns

    def spans(self, data: bytes) -> Iterator[Span]:
        for index in self._candidates(data):
            yield from self._spans_of(index, data)

    def kinds(self, data: bytes) -> set[str]:
        """The names of the rules that match."""
        return {self._rules[i].name for i in self._candidates(data) if any(self._spans_of(i, data))}

    def may_match(self, data: bytes) -> bool:
        return bool(self._candidates(data))

    def _candidates(self, data: bytes) -> Sequence[int]:
        return (self._any.Match(data) or ()) if self._rules else ()

    def _spans_of(self, index: int, data: bytes) -> Iterator[Span]:
        rule = self._rules[index]
        if index not in self._compiled:
            self._compiled[index] = compile_pattern(rule.pattern)
        search, position = self._compiled[index].search, 0
        while match := search(data, position):
            start, position = match.span(1)
            # A second pass meets mostly its own marks, and `decide` is slow.
            if data[start:position] != MARK and (span := rule.decide(data, start, position)):
                position = max(position, span[1])
                if span[0] < span[1] and not _already_hidden(data, span):
                    yield span


def _already_hidden(data: bytes, span: Span) -> bool:
    start, end, _ = span
    return data.find(MARK, max(0, end - len(MARK)), start + len(MARK)) >= 0


def _escape_around(data: bytes, position: int) -> tuple[int, int]:
    """The JSON escape that `position` would split, or an empty range there."""
    window = max(0, position - 32)
    if data.find(b"\\", max(0, position - 5), position) >= 0:
        opened = _OPEN_ESCAPE.search(data[window:position])
        if opened and (whole := _JSON_ESCAPE.match(data, window + opened.start(1))):
            return whole.span()
    return position, position


def replace_spans(data: bytes, spans: list[Span]) -> bytes:
    merged: list[Span] = []
    for start, end, text in sorted(spans):
        start, end = _escape_around(data, start)[0], _escape_around(data, end)[1]
        if merged and start < merged[-1][1]:
            first, last, earlier = merged.pop()
            start, end, text = first, max(last, end), text if text == earlier else MARK
        merged.append((start, end, text))
    parts, position = [], 0
    for start, end, text in merged:
        # Line by line, so that the output has as many lines as the input.
        several = data.find(b"\n", start, end) >= 0
        parts += [data[position:start], _LINE_TEXT.sub(text, data[start:end]) if several else text]
        position = end
    return b"".join([*parts, data[position:]])


def _around_changes(new: bytes, spans: list[Span]) -> bytes:
    """The lines of `new` that a second pass has to look at."""
    if len(spans) * 8 * _CONTEXT > len(new) or any(text != MARK for _, _, text in spans):
        return new
    near, end = [], 0
    while (mark := new.find(MARK, end)) >= 0:
        start = new.rfind(b"\n", 0, max(0, mark - _CONTEXT)) + 1
        end = new.find(b"\n", mark) + 1 or len(new)
        near.append(new[start : new.find(b"\n", end + _CONTEXT) + 1 or None])
    return b"".join(near)


def redact(data: bytes, matcher: Matcher) -> bytes:
    """Repeat until nothing changes: a replacement can put a word boundary before another secret."""
    for _ in range(_MOST_PASSES):
        spans = list(matcher.spans(data))
        if not spans or (changed := replace_spans(data, spans)) == data:
            return data
        near = _around_changes(changed, spans)
        if near is not changed and not any(matcher.spans(near)):
            return changed
        data = changed
    return _LINE_TEXT.sub(MARK, data)
