"""Embeddings, in OpenAI's and Gemini's forms. Each input is a user message of the request."""

import base64
import hashlib
import math
import re
import struct
from collections.abc import Sequence
from typing import Any

from qarig.model_fake.datamodel import ApiError, Block, Message, Request
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.tokens import text_tokens
from qarig.model_fake.script import Reply

_MOST_INPUTS = 2048
_MOST_DIMENSIONS = 4096


def _vector(text: str, dimensions: int) -> list[float]:
    """Hashed words, so that texts which share words are near each other."""
    vector, words = [0.0] * dimensions, re.findall(r"\w+", text.lower())
    for word in [*words, " ".join(words)]:
        for (number,) in struct.iter_unpack("<i", hashlib.blake2s(word.encode()).digest()):
            vector[number % dimensions] += 1 if number > 0 else -1
    if not any(vector):
        vector[0] = 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def _gemini_entries(fields: Fields) -> list[Fields]:
    return fields.children("requests") or [fields] * ("content" in fields.data)


def _openai_inputs(fields: Fields) -> list[Block]:
    given = fields.raw("input")
    one = isinstance(given, str) or (isinstance(given, list) and given and type(given[0]) is int)
    blocks = []
    for index, item in enumerate([given] if one else fields.need("input", list)):
        if isinstance(item, str) and item:
            blocks.append(Block("text", item))
        elif isinstance(item, list) and item and all(type(token) is int for token in item):
            blocks.append(Block("text", " ".join(map(str, item)), raw=item))
        else:
            raise fields.invalid(f"input[{index}]", "expected text or token numbers, not empty")
    return blocks


def _dimensions(fields: Fields) -> int:
    first = next(iter(_gemini_entries(fields)), None)
    asked = first.count("outputDimensionality") if first else fields.count("dimensions")
    if asked and asked > _MOST_DIMENSIONS:
        raise fields.invalid("dimensions", f"must be at most {_MOST_DIMENSIONS}")
    return asked or (3072 if first else 1536)


def parse(fields: Fields) -> Request:
    blocks = [
        Block(
            "text", " ".join(p.get("text", str) or "" for p in e.child("content").children("parts"))
        )
        for e in _gemini_entries(fields)
    ] or _openai_inputs(fields)
    if not 0 < len(blocks) <= _MOST_INPUTS:
        raise fields.invalid("input", f"expected 1 to {_MOST_INPUTS} inputs")
    _dimensions(fields)
    fields.choice("encoding_format", "float", "base64", default="float")
    messages = [Message("user", [block]) for block in blocks]
    return Request("embeddings", fields.need("model", str), messages, body=fields.data)


def body(request: Request, reply: Reply) -> dict[str, Any]:
    inputs, sent = request.fresh, request.body
    size = _dimensions(Fields(sent, "", False))
    vectors: Sequence[Sequence[float]] = reply.embeddings or [_vector(b.text, size) for b in inputs]
    vectors = [*vectors] * len(inputs) if len(vectors) == 1 else vectors
    if len(vectors) != len(inputs):
        raise ApiError(f"qarig fake model: {len(inputs)} inputs, but {len(vectors)} embeddings")
    if "input" not in sent:
        values = [{"values": vector} for vector in vectors]
        return {"embeddings": values} if "requests" in sent else {"embedding": values[0]}
    data = []
    for index, vector in enumerate(vectors):
        raw = struct.pack(form := f"<{len(vector)}f", *vector)
        packed = sent.get("encoding_format") == "base64"
        value = base64.b64encode(raw).decode() if packed else struct.unpack(form, raw)
        data.append({"object": "embedding", "index": index, "embedding": value})
    tokens = sum(len(block.raw) if block.raw else text_tokens(block.text) for block in inputs)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": request.model, "usage": usage}


def absorb(response: dict[str, Any]) -> dict[str, Any]:
    """The reply that gives a real response again."""
    entries = response.get("data") or response.get("embeddings") or [response["embedding"]]
    found = [entry.get("values") or entry["embedding"] for entry in entries]
    return {
        "embeddings": [
            [n for (n,) in struct.iter_unpack("<f", base64.b64decode(v))] if type(v) is str else v
            for v in found
        ]
    }
