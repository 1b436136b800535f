"""OpenAI's embeddings."""

import base64
import hashlib
import math
import re
import struct
from typing import Any

from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.tokens import text_tokens

_MOST_INPUTS = 2048
_MOST_DIMENSIONS = 4096


def _vector(words: list[str], dimensions: int) -> list[float]:
    """Hashed words, so that texts which share words are near each other."""
    vector = [0.0] * dimensions
    for word in [*words, " ".join(words)]:
        for (number,) in struct.iter_unpack("<i", hashlib.blake2s(word.encode()).digest()):
            vector[number % dimensions] += 1 if number > 0 else -1
    if not any(vector):
        vector[0] = 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def embeddings(fields: Fields) -> dict[str, Any]:
    given = fields.raw("input")
    one = isinstance(given, str) or (isinstance(given, list) and given and type(given[0]) is int)
    inputs = [given] if one else fields.need("input", list)
    dimensions = fields.count("dimensions") or 1536
    if not 0 < len(inputs) <= _MOST_INPUTS:
        raise fields.invalid("input", f"expected 1 to {_MOST_INPUTS} inputs")
    if dimensions > _MOST_DIMENSIONS:
        raise fields.invalid("dimensions", f"must be at most {_MOST_DIMENSIONS}")
    packed = fields.choice("encoding_format", "float", "base64", default="float") == "base64"
    data, tokens = [], 0
    for index, item in enumerate(inputs):
        if isinstance(item, str) and item:
            words, tokens = re.findall(r"\w+", item.lower()), tokens + text_tokens(item)
        elif isinstance(item, list) and item and all(type(token) is int for token in item):
            words, tokens = list(map(str, item)), tokens + len(item)
        else:
            raise fields.invalid(f"input[{index}]", "expected text or token numbers, not empty")
        raw = struct.pack(f"<{dimensions}f", *_vector(words, dimensions))
        vector = base64.b64encode(raw).decode() if packed else struct.unpack(f"<{dimensions}f", raw)
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": fields.need("model", str), "usage": usage}
