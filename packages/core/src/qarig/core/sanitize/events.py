"""Finds secrets that are split over the events of a stream, or over the items of a list.

The pieces of one streamed text are joined and searched, and each piece loses its part of a secret.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain

from qarig.core.sanitize.matcher import Matcher, replace_spans
from qarig.core.sanitize.rules import BOUNDARY, MARK, SPLIT_RULES, Rule, Span

Place = tuple[int, int]

MOST_LINES_BETWEEN = 8
"""After this many lines without an event, a stream counts as ended."""

SHAPE_MATCHER = Matcher(SPLIT_RULES)
# Where two streams are joined, a secret may lose the word boundary before it.
_ANYWHERE = Matcher([Rule(rule.name, rule.pattern.replace(BOUNDARY, "")) for rule in SPLIT_RULES])

# A server-sent event, also behind a log's prefix or in a string, or a JSON line as Ollama sends.
_EVENT = re.compile(rb"data:(?: ?[{\"]|(?<![^\n]data:))")
_JSON_LINE = re.compile(rb'"done": ?(?:fals|tru)e')
_USUAL_OBJECT = re.compile(rb'data:(?: ?(\{"\w.*))?')
_PLAIN = re.compile(rb'(?:data: ?)+(?:"(.*)"|([^\r\n]*))')
_NO_TEXT = rb"(?!(?:id|object|model|type|role|\w+_(?:id|reason|fingerprint))\\?\")"
_FIELD = re.compile(rb'"(?=\w++": ?")%s(\w++)": ?"((?:[^"\\\n]++|\\.)++)"?' % _NO_TEXT)
_QUOTED_FIELD = re.compile(rb'"%s(\w++)\\": ?\\"((?:[^"\\]++|\\\\\\?.|\\[^"])++)' % _NO_TEXT)
_FIELD_HEAD = re.compile(rb'"\w+": ?"')
_VALUE = rb'([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)'
_SAMPLE = 2048
_BLOCK = 256 << 10
"""Copies of this size reuse their memory. Those of a whole log are paid for in page faults."""
_INDEX = re.compile(rb'index": ?([1-9]\d*)')


def event_lines(data: bytes) -> list[Place]:
    lines = set()
    for sign in (_EVENT, _JSON_LINE):
        end = 0
        while found := sign.search(data, end):
            end = data.find(b"\n", found.end()) + 1 or len(data)
            lines.add((data.rfind(b"\n", 0, found.start()) + 1, end))
    return sorted(lines)


def streamed_texts(data: bytes) -> Iterator[list[Place]]:
    """The pieces of each text: one field's values, apart for each choice or tool call."""
    texts: dict[tuple[bytes, ...], list[Place]] = defaultdict(list)
    previous = 0
    for start, end in event_lines(data):
        if data.count(b"\n", previous, start) >= MOST_LINES_BETWEEN:
            yield from (pieces for pieces in texts.values() if len(pieces) > 1)
            texts.clear()
        previous = end
        if (brace := data.find(b"{", start, end)) >= 0 and data.find(b'":', brace, end) >= 0:
            quoted = data.find(b'data: {\\"', start, end) >= 0
            indexes = _INDEX.findall(data, start, end)
            for field in (_QUOTED_FIELD if quoted else _FIELD).finditer(data, brace, end):
                texts[field[1], *indexes].append(field.span(2))
        elif plain := _PLAIN.match(data, start, end):
            texts[()].append(plain.span(plain.lastindex or 0))
    yield from (pieces for pieces in texts.values() if len(pieces) > 1)


def _joined_at_once(data: bytes) -> list[bytes] | None:
    """Texts that hold all of `streamed_texts`, found much faster. `None` if the events are odd."""
    if _JSON_LINE.search(data):
        return None
    texts: dict[bytes, bytearray] = defaultdict(bytearray)
    end = 0
    while (start := end) < len(data):
        end = data.find(b"\n", start + _BLOCK) + 1 or len(data)
        objects = _USUAL_OBJECT.findall(data, start, end)
        events = b"\n".join(objects)
        if not all(objects) or _EVENT.search(events) or _INDEX.search(events):
            return None
        unread = events.count(b'":"') + events.count(b'": "')
        # A stream repeats the fields of its first and last events, and a literal is quick to find.
        for head in set(_FIELD_HEAD.findall(events[:_SAMPLE] + b"\n" + events[-_SAMPLE:])):
            values = re.findall(head + _VALUE, events) if _FIELD.match(head + b"x") else ()
            texts[head] += b"".join(values)
            unread -= len(values) or events.count(head)
        if unread:
            return None
    spellings = {head.endswith(b' "') for head in texts}
    return None if len(spellings) > 1 else [bytes(text) for text in texts.values()]


def _parts_of(span: Span, ends: Sequence[int]) -> list[tuple[int, Span]]:
    """A span of joined pieces, as each piece's number and the span within that piece."""
    parts = []
    for number in range(bisect_right(ends, span[0]), len(ends)):
        if (offset := ends[number - 1] if number else 0) >= span[1]:
            break
        if (start := max(span[0], offset)) < (end := min(span[1], ends[number])):
            parts.append((number, (start - offset, end - offset, MARK)))
    return parts


class SplitSecrets:
    """Looks in joined pieces for exact values, and for what the `SPLIT_RULES` know."""

    def __init__(self, exact: Callable[[], Matcher]) -> None:
        self._exact = exact

    def hide(self, data: bytes) -> bytes:
        if b"data:" not in data and b'"done"' not in data:
            return data
        texts, matchers = _joined_at_once(data), (self._exact(), _ANYWHERE)
        if texts is not None and not any(m.may_match(text) for text in texts for m in matchers):
            return data
        spans = [span for secret in self.in_events(data) for span in secret]
        return replace_spans(data, spans) if spans else data

    def in_events(self, data: bytes) -> Iterator[list[Span]]:
        """The parts of each secret that goes over several events."""
        for places in streamed_texts(data):
            for parts in self._in_pieces([data[start:end] for start, end in places]):
                yield [(places[n][0] + a, places[n][0] + b, MARK) for n, (a, b, _) in parts]

    def in_items(self, items: Sequence[bytes]) -> Iterator[tuple[int, Span]]:
        """The same for a list: the pieces of a text, the chunks of a stream, or its events."""
        for parts in self._in_pieces(items):
            yield from parts
        if b'":' in (joined := b"".join(items)) or b"data:" in joined:
            for prefix in (b"", b"\ndata: "):
                ends = list(accumulate(len(prefix) + len(item) for item in items))
                for span in chain(*self.in_events(prefix + prefix.join(items))):
                    for number, (start, end, _) in _parts_of(span, ends):
                        yield number, (max(0, start - len(prefix)), end - len(prefix), MARK)

    def _in_pieces(self, pieces: Sequence[bytes]) -> Iterator[list[tuple[int, Span]]]:
        joined, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
        for span in chain(self._exact().spans(joined), SHAPE_MATCHER.spans(joined)):
            if len(parts := _parts_of(span, ends)) > 1:
                yield parts
