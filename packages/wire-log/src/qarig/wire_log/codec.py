"""One record to one line and back, with no value changed on the way.

orjson does the work. It writes NaN as null, reads huge integers as floats and refuses lone
surrogates, so the rare line that may hold one of those goes through the standard library.
"""

import json
import math
from typing import Any, NoReturn

import orjson
import ormsgpack

from qarig.core.sanitize import excerpt
from qarig.wire_log.errors import RecordError

Record = dict[str, Any]

LARGEST_RECORD = 64 << 20
DEEPEST = 200

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19
_dumps, _NEWLINE = orjson.dumps, orjson.OPT_APPEND_NEWLINE
_pack = ormsgpack.packb
_BUILT_IN_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_PACKED_FLOAT = 0xCB


def encode(record: Record) -> bytes:
    """A compact JSON object and LF. Raises `RecordError`, naming the value that cannot be kept."""
    try:
        line = _dumps(record, None, _NEWLINE)
        # orjson cannot be told to refuse a UUID or an enum. This is the quickest walk that can.
        packed = _pack(record, option=_BUILT_IN_ONLY)
    except TypeError:
        return _encode_carefully(record)
    if type(record) is not dict or len(line) > LARGEST_RECORD:
        return _encode_carefully(record)
    # Only a float can turn into null, and its one byte is quicker to find than that word.
    if _PACKED_FLOAT in packed and b"null" in line and orjson.loads(line) != record:
        return _encode_carefully(record)
    return line


def _encode_carefully(record: Record) -> bytes:
    if not isinstance(record, dict):
        raise RecordError(f"a record is a dict, not {type(record).__name__}")
    _require_exact(record, "record", 0)
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # A lone surrogate has no UTF-8 form, and its backslash form is the JSON escape for it.
    line = text.encode("utf-8", "backslashreplace") + b"\n"
    if len(line) > LARGEST_RECORD:
        raise RecordError(f"a record of {len(line)} bytes is over the limit of {LARGEST_RECORD}")
    return line


def _require_exact(value: object, place: str, depth: int) -> None:
    if depth > DEEPEST:
        raise RecordError(
            f"{excerpt(place, 60)} holds itself, or is nested over {DEEPEST} levels deep"
        )
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise RecordError(f"{place} has the key {key!r}, which JSON would turn into text")
            _require_exact(key, f"a key of {place}", depth)
            _require_exact(item, f"{place}.{key}", depth + 1)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _require_exact(item, f"{place}[{index}]", depth + 1)
    elif isinstance(value, str):
        if not value.isascii() and json.loads(json.dumps(value)) != value:
            raise RecordError(f"{place} has two surrogates that JSON would join into one character")
    elif isinstance(value, float):
        if not math.isfinite(value):
            name = json.dumps(value)
            raise RecordError(f"{place} is {name}, which JSON cannot hold")
    elif isinstance(value, int):
        if value.bit_length() > 14_000:
            raise RecordError(f"{place} is an integer too long for Python to read back")
    elif value is not None:
        raise RecordError(f"{place} is a {type(value).__name__}, which JSON cannot hold")


def may_hold_huge_integer(data: bytes) -> bool:
    return _LONG_NUMBER in data.translate(_DIGITS_AS_ZERO)


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a JSON number")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


_EXACT = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite)


def decode(line: bytes) -> Record | None:
    """The object on this line, or `None` if the line is not exactly one JSON object."""
    try:
        value = None if may_hold_huge_integer(line) else orjson.loads(line)
    except orjson.JSONDecodeError:
        value = None
    if value is None:
        try:
            value = _EXACT.decode(line.decode())
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
