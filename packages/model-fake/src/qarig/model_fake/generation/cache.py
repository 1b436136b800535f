"""Reports a repeated prefix as a cache write, then as a read."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator

from qarig.model_fake.datamodel import Request, Usage
from qarig.model_fake.generation.tokens import block_tokens, text_tokens, tool_text

_SMALLEST_AUTOMATIC = 1024
_STEP = 128
_MOST_PREFIXES = 50_000

Prefix = tuple[bytes, int]


def _marked_prefixes(request: Request) -> list[Prefix]:
    """Anthropic caches up to the last `cache_control`, and looks for a hit at each block before."""
    pieces = [(text := tool_text(t), text_tokens(text), t.cache_mark) for t in request.tools]
    pieces += [(b.text, block_tokens(b), b.cache_mark) for m in request.messages for b in m.blocks]
    last = max((index for index, piece in enumerate(pieces) if piece[2]), default=-1)
    digest, total, prefixes = hashlib.blake2s(request.model.encode()), 0, []
    for text, tokens, _ in pieces[: last + 1]:
        digest.update(text.encode() + b"\0")
        total += tokens
        prefixes.append((digest.digest(), total))
    return prefixes


def _automatic_prefixes(request: Request) -> Iterator[Prefix]:
    """OpenAI and Gemini cache any long prompt, in steps."""
    prompt = "".join([*map(tool_text, request.tools), request.prompt]).encode()
    digest = hashlib.blake2s(f"{request.dialect} {request.model}".encode())
    for tokens in range(_STEP, len(prompt) // 4 + 1, _STEP):
        digest.update(prompt[(tokens - _STEP) * 4 : tokens * 4])
        if tokens >= _SMALLEST_AUTOMATIC:
            yield digest.digest(), tokens


class PromptCache:
    def __init__(self) -> None:
        self._seen: OrderedDict[bytes, None] = OrderedDict()

    def account(self, request: Request, usage: Usage) -> None:
        if request.dialect in ("messages", "bedrock"):
            prefixes = _marked_prefixes(request)
        elif usage.input >= _SMALLEST_AUTOMATIC:
            prefixes = [p for p in _automatic_prefixes(request) if p[1] <= usage.input]
        else:
            return
        for digest, tokens in prefixes:
            if digest in self._seen:
                usage.cache_read = tokens
                self._seen.move_to_end(digest)
            self._seen[digest] = None
            usage.cache_write = tokens - usage.cache_read
        while len(self._seen) > _MOST_PREFIXES:
            self._seen.popitem(last=False)
