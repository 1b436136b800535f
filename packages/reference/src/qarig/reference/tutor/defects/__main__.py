"""The tutor with one fault planted: `python -m qarig.reference.tutor.defects NAME`."""

import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.routing import Route

from qarig.reference.tutor.app import create_app
from qarig.reference.tutor.defects.page import PATCHES
from qarig.reference.tutor.defects.server import TUTORS
from qarig.reference.tutor.serving import serve


def planted(name: str) -> FastAPI:
    if name in TUTORS:
        return create_app(TUTORS[name])
    page = (Path(__file__).parents[1] / "static" / "index.html").read_text("utf-8")
    patch = PATCHES[name].replace("OUTSIDE", os.environ.get("OUTSIDE_URL", ""))
    # A module runs after the deferred scripts, and before the app starts.
    page = page.replace("</head>", f'<script type="module">{patch}</script></head>')

    async def broken_off() -> AsyncIterator[str]:
        yield "["
        raise RuntimeError("planted")

    app = create_app()
    app.router.routes[:0] = [
        Route("/", lambda _: HTMLResponse(page)),
        Route("/api/broken-off", lambda _: StreamingResponse(broken_off())),
    ]
    return app


serve(planted(sys.argv[1]))
