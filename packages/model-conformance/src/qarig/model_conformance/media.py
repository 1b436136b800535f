"""Small media samples with a known answer, made at run time."""

import base64
import io
import re
import struct
import zlib
from dataclasses import dataclass
from functools import cache

from qarig.model_conformance.contract import DocumentBlock, ImageBlock

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _decode(data: str) -> bytes:
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        return b""


def solid_png_base64(width: int, height: int, rgb: tuple[int, int, int]) -> str:
    """A PNG of one colour."""
    if width < 1 or height < 1 or len(rgb) != 3:
        raise ValueError("a PNG needs a positive width and height, and three colour values")
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress((b"\0" + bytes(rgb) * width) * height),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return _encode(_PNG_SIGNATURE + b"".join(framed))


COLOURS = {
    "red": (255, 0, 0),
    "blue": (0, 0, 255),
    "green": (0, 170, 0),
    "yellow": (255, 255, 0),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "orange": (255, 150, 0),
    "purple": (128, 0, 128),
    "brown": (140, 70, 20),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
}
"""Those that the fake model tells apart."""


@cache
def solid_image_base64(colour: str, media_type: str) -> str:
    """A PNG or a JPEG that is large enough to cost tokens in any model."""
    if media_type == "image/png":
        return solid_png_base64(256, 256, COLOURS[colour])
    from PIL import Image

    Image.new("RGB", (256, 256), COLOURS[colour]).save(file := io.BytesIO(), "JPEG", optimize=True)
    return _encode(file.getvalue())


def red_png_base64() -> str:
    """A red PNG of 64 by 64 pixels."""
    return solid_png_base64(64, 64, (255, 0, 0))


def is_png_base64(data: str) -> bool:
    """Whether the text is a PNG file in base64."""
    raw = _decode(data)
    return raw.startswith(_PNG_SIGNATURE) and raw[12:16] == b"IHDR"


def pdf_base64(word: str) -> str:
    """A PDF of one page that shows the word, which may hold only A-Z and 0-9."""
    if not re.fullmatch(r"[A-Z0-9]+", word):
        raise ValueError(f"{word!r} must be made of A-Z and 0-9 only")
    drawing = f"BT /F1 36 Tf 72 700 Td ({word}) Tj ET"
    objects = (
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R"
        " /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    )
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    ending = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return _encode(f"{text}xref\n0 {size}\n{table}{ending}".encode())


def pdf_sample_word(data: str) -> str | None:
    """The word in a PDF from `pdf_base64`, or `None` for anything else."""
    match = re.match(rb"(?s)%PDF-.*?\(([A-Z0-9]+)\) Tj", _decode(data))
    return match[1].decode() if match else None


@dataclass(frozen=True)
class MediaSample:
    name: str
    media_type: str
    data: str
    question: str
    answer: str

    @property
    def block(self) -> ImageBlock | DocumentBlock:
        if self.media_type.startswith("image/"):
            return ImageBlock(self.media_type, self.data)
        return DocumentBlock(self.media_type, self.data, self.name)

    def answered_by(self, text: str) -> bool:
        return re.search(rf"(?i)\b{self.answer}\b", text) is not None


MEDIA_SAMPLES = {
    sample.name: sample
    for sample in (
        MediaSample("red.png", "image/png", red_png_base64(), "What colour is the image?", "red"),
        MediaSample(
            "fruit.pdf",
            "application/pdf",
            pdf_base64("PINEAPPLE"),
            "Which word is in the document?",
            "PINEAPPLE",
        ),
        MediaSample(
            "note.txt",
            "text/plain",
            _encode(b"The secret word is MANGO."),
            "What is the secret word in the document?",
            "MANGO",
        ),
    )
}
SAMPLES_BY_KIND = dict(zip(("image", "pdf", "text-document"), MEDIA_SAMPLES.values(), strict=True))
