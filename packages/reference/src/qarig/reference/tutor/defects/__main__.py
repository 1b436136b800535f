"""The tutor with one fault planted: `python -m qarig.reference.tutor.defects NAME`."""

import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.routing import Route

from qarig.reference.tutor.app import create_app
from qarig.reference.tutor.conversation import Conversation
from qarig.reference.tutor.defects import defects, page, server  # noqa: F401
from qarig.reference.tutor.serving import serve
from qarig.reference.tutor.tutor import Tutor


def planted(name: str) -> FastAPI:
    fault = defects[name].target
    if isinstance(fault, type):
        if issubclass(fault, Conversation):
            fault = type("Planted", (Tutor,), {"conversation_type": fault})
        return create_app(fault)
    html = (Path(__file__).parents[1] / "static" / "index.html").read_text("utf-8")
    patch = fault.replace("OUTSIDE", os.environ.get("OUTSIDE_URL", ""))
    # A module runs after the deferred scripts, and before the app starts.
    html = html.replace("</head>", f'<script type="module">{patch}</script></head>')

    async def broken_off() -> AsyncIterator[str]:
        yield "["
        raise RuntimeError("planted")

    app = create_app()
    app.router.routes[:0] = [
        Route("/", lambda _: HTMLResponse(html)),
        Route("/api/broken-off", lambda _: StreamingResponse(broken_off())),
    ]
    return app


serve(planted(sys.argv[1]))
