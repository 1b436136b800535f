"""Lets a web page call the model routes, as the vendors do, if this machine serves that page."""

import re

from qarig.core.policy.model import is_loopback
from qarig.model_fake.serving.connection import Connection

_ORIGIN = re.compile(r"https?://(\[[\da-f:.]+\]|[\w.-]+)(?::\d+)?", re.ASCII)


def admit(connection: Connection) -> bool:
    """Whether the request comes from such a page, which may then read the response."""
    match = _ORIGIN.fullmatch(connection.headers["origin"])
    if not (match and is_loopback(match[1])):
        return False
    connection.added_headers = {
        "access-control-allow-origin": match[0],
        "access-control-expose-headers": "*",
        "vary": "origin",
    }
    return True


async def answer_preflight(connection: Connection) -> None:
    asked = connection.headers.get("access-control-request-headers", "")
    headers = {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": asked,
        "content-length": "0",
    }
    await connection.send_whole(200, headers, b"")
