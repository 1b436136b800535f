"""Large media live beside the log, in files named after their content."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any, Literal

from qarig.core.errors import QarigError
from qarig.wire_log.codec import Record
from qarig.wire_log.store.storage import Storage, write_file

MISSING = "[media missing]"
REFERENCE = "blobref:"
MEDIA_FIELDS = ("imageUrl", "audioUrl", "videoUrl", "image_url", "audio_url", "video_url")

_SMALLEST = 4096
_DATA_URI = re.compile(r"data:([^;,]+);base64,")
_REFERENCE = re.compile(r"blobref:([^;]+);([0-9a-f]{64})")


def map_media(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data in which each media part's URL went through `change`."""
    if isinstance(value, list):
        return [map_media(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: map_media(item, change) for key, item in value.items()}
    for field in MEDIA_FIELDS:
        if isinstance(media := copy.get(field), dict) and isinstance(media.get("url"), str):
            media["url"] = change(media["url"])
    return copy


class Blobs:
    """`<scope>/blobs/<SHA-256 of the base64 text>` holds the decoded bytes."""

    def __init__(self, storage: Storage, scope: str) -> None:
        self._storage, self._scope = storage, f"{scope}/blobs".lstrip("/")

    def offload(self, record: Record) -> Record:
        """The record with references for its large data URIs. The blobs are on disk by then."""
        stored: Record = map_media(record, self.store)
        return stored

    def restore(self, record: Record) -> Record:
        whole: Record = map_media(record, self.load)
        return whole

    def store(self, url: str) -> str:
        if not (head := _DATA_URI.match(url)) or len(url) - head.end() < _SMALLEST:
            return url
        try:
            payload = url[head.end() :].encode("ascii")
            content = base64.b64decode(payload, validate=True)
            if base64.b64encode(content) != payload:
                return url
            digest = hashlib.sha256(payload).hexdigest()
            if self._read(digest) != content:
                write_file(self._storage, self._scope, digest, [content])
        except (ValueError, QarigError):
            # Inline, nothing is lost, and a failing disk shows when the record is flushed.
            return url
        return f"{REFERENCE}{head[1]};{digest}"

    def load(self, url: str) -> str:
        if not url.startswith(REFERENCE):
            return url
        state, whole = self._resolve(url)
        return whole if state == "whole" else MISSING

    def state(self, reference: str) -> Literal["whole", "missing", "altered"]:
        return self._resolve(reference)[0]

    def _resolve(self, reference: str) -> tuple[Literal["whole", "missing", "altered"], str]:
        if not (match := _REFERENCE.fullmatch(reference)) or not (content := self._read(match[2])):
            return "missing", ""
        payload = base64.b64encode(content)
        if hashlib.sha256(payload).hexdigest() != match[2]:
            return "altered", ""
        return "whole", f"data:{match[1]};base64,{payload.decode()}"

    def _read(self, digest: str) -> bytes:
        try:
            return b"".join(self._storage.read(self._scope, digest))
        except (OSError, QarigError):
            return b""
