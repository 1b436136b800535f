"""Really reads an image or a document, so that a test proves how it was sent."""

import base64
import binascii
import io
import re
from typing import cast

from qarig.model_fake.datamodel import ApiError, Block

_LARGEST_IMAGE = 20 << 20
_MOST_PIXELS = 50_000_000
_MOST_PAGES = 100
_DATA_URL = re.compile(r"data:([\w.+/-]+)(?:;[\w-]+=[\w-]+)*;base64,")
_IMAGE_TYPES = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}
_COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 170, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "orange": (255, 150, 0),
    "purple": (128, 0, 128),
    "pink": (255, 180, 200),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "brown": (140, 70, 20),
    "black": (0, 0, 0),
    "grey": (128, 128, 128),
    "white": (255, 255, 255),
}


def _colour(data: bytes, media_type: str) -> str:
    from PIL import Image

    if len(data) > _LARGEST_IMAGE:
        raise ValueError("it is larger than 20 MiB")
    with Image.open(io.BytesIO(data), formats=[_IMAGE_TYPES[media_type]]) as image:
        if image.width * image.height > _MOST_PIXELS:
            raise ValueError("it has too many pixels")
        mean = image.convert("RGB").resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))
    pixel = cast(tuple[int, int, int], mean)
    return min(
        _COLOURS, key=lambda c: sum((a - b) ** 2 for a, b in zip(_COLOURS[c], pixel, strict=True))
    )


def _pdf_text(data: bytes) -> str:
    from pypdf import PdfReader

    if not data.startswith(b"%PDF-"):
        raise ValueError("it does not start like a PDF")
    pages = PdfReader(io.BytesIO(data)).pages[:_MOST_PAGES]
    return "\n".join(page.extract_text() for page in pages).strip()


def read_media(media_type: str, encoded: str, place: str) -> Block:
    try:
        text = encoded.replace("-", "+").replace("_", "/")
        data = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise ApiError(f"{place}: the data is not valid base64", param=place) from None
    try:
        if media_type in _IMAGE_TYPES:
            return Block("image", _colour(data, media_type), name=media_type)
        if media_type == "application/pdf":
            return Block("document", _pdf_text(data), name=media_type)
        if media_type.startswith("text/") or media_type == "application/json":
            return Block("document", data.decode("utf-8-sig"), name=media_type)
        if media_type.startswith(("audio/", "video/", "image/hei")):
            return remote("image" if media_type[0] == "i" else "document")
    except Exception as error:  # Pillow and pypdf raise many kinds on damaged input.
        reason = error if type(error) is ValueError else "it is damaged or of another type"
        raise ApiError(f"{place}: not a valid {media_type}: {reason}", param=place) from None
    raise ApiError(f"{place}: unsupported media type {media_type!r}", param=place)


def remote(kind: str) -> Block:
    """The fake fetches nothing, so media behind a URL or a file id stays unread."""
    return Block("image" if kind == "image" else "document")


def read_url(url: str, kind: str, place: str) -> Block:
    if kind == "image" and url.startswith(("http://", "https://")):
        return remote(kind)
    if not (prefix := _DATA_URL.match(url)):
        raise ApiError(f"{place}: expected a URL like data:<media type>;base64,<data>", param=place)
    return expect(kind, read_media(prefix[1], url[prefix.end() :], place), place)


def expect(kind: str, block: Block, place: str) -> Block:
    if block.kind != kind:
        raise ApiError(f"{place}: {block.name} is not a type of {kind}", param=place)
    return block
