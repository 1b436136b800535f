"""Thinking signatures that any fake can verify, so a recorded conversation replays anywhere."""

import base64
import binascii
import hashlib

_PART = 12


def _digest(data: bytes) -> bytes:
    return hashlib.blake2s(data, digest_size=_PART, person=b"qarig").digest()


def sign(text: str) -> str:
    digest = _digest(text.encode())
    return base64.b64encode(digest + _digest(digest)).decode()


def is_ours(signature: str) -> bool:
    try:
        # Google's SDK sends it back in the URL-safe alphabet.
        raw = base64.b64decode(signature.replace("-", "+").replace("_", "/"), validate=True)
    except (binascii.Error, ValueError):
        return False
    return raw[_PART:] == _digest(raw[:_PART])
