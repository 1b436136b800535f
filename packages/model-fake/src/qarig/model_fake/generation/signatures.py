"""Thinking signatures that any fake can verify, so a recorded conversation replays anywhere."""

import base64
import binascii
import hashlib
import re

from qarig.model_fake.datamodel import Request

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


def gemini_version(model: str) -> float | None:
    return float(match[1]) if (match := re.search(r"gemini-(\d+(?:\.\d+)?)", model)) else None


def signs_calls(request: Request) -> bool:
    """Gemini 3 always does. 2.5 thinks, and so signs, unless it is told not to."""
    version = gemini_version(request.model) or 0
    config = request.body.get("generationConfig") or request.body.get("generation_config") or {}
    told = config.get("thinkingConfig") or config.get("thinking_config")
    return version >= 3 or (version >= 2.5 and not told)
