"""AWS's binary event stream, as far as Bedrock uses it: string headers and a JSON payload."""

import struct
from collections.abc import Iterator
from zlib import crc32

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STRING = 7


def encode(name: str, payload: bytes) -> bytes:
    """A name that ends in `Exception` makes an error of the message."""
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), _STRING, len(v), v.encode())
        for k, v in fields.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))


def decode(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and payload of each whole message."""
    while len(data) >= 16:
        total, size = struct.unpack_from(">II", data)
        if not 16 + size <= total <= len(data):
            return
        headers, payload, data = data[12 : 12 + size], data[12 + size : total - 4], data[total:]
        fields = {}
        while headers:
            key, headers = headers[1 : 1 + headers[0]], headers[1 + headers[0] :]
            end = 3 + int.from_bytes(headers[1:3])
            fields[key], headers = headers[3:end], headers[end:]
        yield (fields.get(b":event-type") or fields.get(b":exception-type", b"")).decode(), payload
