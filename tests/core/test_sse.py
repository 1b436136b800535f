import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qarig.core import SSEEvent, SSEReader, SSETooLargeError


@pytest.mark.parametrize(
    ("raw", "events"),
    [
        ("\ufeffdata:a\r\ndata:  b\r\n\r\n", [SSEEvent("a\n b")]),
        (": comment\nevent: x\rdata\r\r", [SSEEvent("", "x")]),
        ("event: lost\n\ndata: 你\u2028好\n\n", [SSEEvent("你\u2028好")]),
        ("id: 1\ndata: a\n\nid: \0\ndata: b\n\n", [SSEEvent("a", id="1"), SSEEvent("b", id="1")]),
        ("data: a\n\ndata: never ends\n", [SSEEvent("a")]),
        ("data : a\n\n", []),
    ],
)
def test_whole_and_byte_by_byte(raw, events):
    assert SSEReader().feed(raw.encode()) == events
    reader = SSEReader()
    assert [event for byte in raw.encode() for event in reader.feed(bytes([byte]))] == events


def test_it_tells_what_a_browser_would_hide():
    reader = SSEReader()
    reader.feed(b"retry: 5\nretry: soon\nerror: {}\n\ndata: half")
    assert (reader.retry, reader.ignored, reader.unfinished) == (5, [("error", "{}")], True)


def test_an_endless_event_is_refused():
    reader = SSEReader(max_event_size=100)
    reader.feed(b"data: " + b"x" * 60 + b"\n")
    with pytest.raises(SSETooLargeError):
        reader.feed(b"data: " + b"x" * 60)


PIECES = [
    b"data:",
    b"event: e",
    b"id: 1",
    b"\r",
    b"\n",
    b":",
    b" ",
    "好".encode(),
    b"\xff",
    b"\xef\xbb\xbf",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join), st.integers(1, 5))
def test_any_split_reads_alike(raw, size):
    reader = SSEReader()
    split = [
        e for start in range(0, len(raw), size) for e in reader.feed(raw[start : start + size])
    ]
    assert split == SSEReader().feed(raw)
