"""Logs are cut and damaged at every offset. Every whole record comes back, and no other."""

import itertools
import random

import pytest

from qarig.wire_log.scanning import Damage, Whole, scan, scan_records


@pytest.fixture
def sample(logs):
    records = [*logs.chat(), logs.say('{"type":"x","time":1} \\"{'), {"type": "n", "time": 2**70}]
    lines = logs.lines(records)
    ends = list(itertools.accumulate(map(len, lines)))
    spans = [(end - len(line), end - 1) for line, end in zip(lines, ends, strict=True)]
    return b"".join(lines), list(zip(records, spans, strict=True))


def recover(data, *, size=1 << 16):
    chunks = [data[i : i + size] for i in range(0, len(data), size)]
    pieces, noted = list(scan(chunks)), []
    records = [piece.record for piece in pieces if isinstance(piece, Whole)]
    assert list(scan_records(chunks, noted.append)) == records
    assert noted == [piece for piece in pieces if isinstance(piece, Damage)]
    for piece in pieces:
        assert data.startswith(piece.raw, piece.offset) or isinstance(piece, Whole)
        assert piece.line == data.count(b"\n", 0, piece.offset) + 1
    kept = b"".join(piece.raw for piece in pieces)
    assert b"".join(kept.split()) == b"".join(data.replace(b"\xef\xbb\xbf", b"").split())
    return records, noted


def test_cut_at_every_offset(sample):
    data, records = sample
    for cut in range(len(data)):
        found, damage = recover(data[:cut])
        assert found == [record for record, (_, end) in records if end <= cut]
        assert bool(damage) == any(start < cut < end for _, (start, end) in records)


def test_cut_at_every_offset_and_then_appended_to(sample):
    data, records = sample
    for cut in range(len(data)):
        before = [record for record, (_, end) in records if end <= cut]
        assert recover(data[:cut] + data)[0] == before + [record for record, _ in records]


@pytest.mark.parametrize("width", [1, 7, 200])
def test_nul_bytes_at_every_offset(sample, width):
    data, records = sample
    for at in range(len(data)):
        found, damage = recover(data[:at] + bytes(width) + data[at + width :])
        assert found == [r for r, (start, end) in records if end <= at or start >= at + width]
        assert ("nul", at) in [(each.kind, each.offset) for each in damage]


def test_a_byte_that_is_no_utf8_at_every_offset(sample):
    data, records = sample
    for at in range(len(data)):
        found, _ = recover(data[:at] + b"\xff" + data[at + 1 :])
        assert found == [record for record, (start, end) in records if not start <= at < end]


def test_chunks_of_any_size_and_the_ways_of_editors(sample):
    data, records = sample
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n \r\n")
    for size in (1, 2, 3, 50):
        assert recover(saved, size=size) == ([record for record, _ in records], [])


def test_records_on_one_line_and_lines_that_are_no_objects():
    found, damage = recover(b'{"a":1}{"a":2}\n[{"a":3}]\n4\n{"a":NaN}\n{"a":"\\ud800"}\n')
    assert found == [{"a": 1}, {"a": 2}, {"a": "\ud800"}]
    assert [(d.kind, d.line) for d in damage] == [("glued", 1), *(("torn", n) for n in (2, 3, 4))]


def test_noise_and_deep_nesting_lose_no_byte():
    rng = random.Random(7)
    for _ in range(300):
        recover(bytes(rng.choices(b'{}[]":,a1\n\0\\', k=60)), size=rng.randint(1, 70))
    assert recover(b'{"a":' * 20_000 + b'\n{"b":1}\n')[0] == [{"b": 1}]
