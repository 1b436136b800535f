"""Undoes `content-encoding` in small pieces. httpx would inflate each read whole."""

import zlib
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping

_PIECE = 1 << 16
_MOST_LAYERS = 4
_LARGEST_LIST = 16 << 20
_INFLATED = ("gzip", "x-gzip", "deflate")
_NEVER_ASKED_FOR = ("br", "zstd", "compress")


class UnreadableError(Exception):
    """The body is larger than any reply could be, or its encoding cannot be undone."""


class _Inflater:
    def __init__(self, name: str) -> None:
        self._name = name
        self._zlib: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._zlib is None:
            # Servers send `deflate` with and without the zlib header.
            bare = self._name == "deflate" and data[0] & 0x0F != zlib.DEFLATED
            self._zlib = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
        try:
            while not self._zlib.eof and (piece := self._zlib.decompress(data, _PIECE)):
                data = self._zlib.unconsumed_tail
                yield piece
        except zlib.error as error:
            raise UnreadableError(f"the body is not valid {self._name}: {error}") from None


class BodyDecoder:
    """`limit` holds for the body as sent, and again under each layer of encoding."""

    def __init__(self, headers: Mapping[str, str], limit: int) -> None:
        names = [name.strip() for name in headers.get("content-encoding", "").lower().split(",")]
        self._layers = [_Inflater(name) for name in reversed(names) if name in _INFLATED]
        if len(self._layers) > _MOST_LAYERS or set(names) & set(_NEVER_ASKED_FOR):
            raise UnreadableError(f"the encoding {', '.join(names)} was not asked for")
        self._limit, self._sizes = limit, [0] * (len(self._layers) + 1)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        return self._undo([chunk] if chunk else [], 0)

    def _undo(self, pieces: Iterable[bytes], depth: int) -> Iterator[bytes]:
        for piece in pieces:
            self._sizes[depth] += len(piece)
            if self._sizes[depth] > self._limit:
                raise UnreadableError(f"the response goes on past {self._limit >> 20} MiB")
            if depth == len(self._layers):
                yield piece
            else:
                yield from self._undo(self._layers[depth].feed(piece), depth + 1)


async def read_model_list(headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> bytes:
    decoder = BodyDecoder(headers, _LARGEST_LIST)
    return b"".join([piece async for chunk in chunks for piece in decoder.feed(chunk)])
