"""Serves one page of this folder: `python -m qarig.reference.tutor.defects.healthy NAME`."""

import asyncio
import html
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import parse_qs

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from qarig.reference.tutor.model import Model
from qarig.reference.tutor.serving import serve

_HERE = Path(__file__).parent
_PAUSE = 3.0


def create_app(name: str) -> Starlette:
    model, page = Model(), (_HERE / f"{name}.html").read_text("utf-8")
    history: list[str] = []

    def pieces(message: str) -> AsyncIterator[str]:
        return model.stream([{"role": "user", "content": message}])

    async def whole(message: str) -> str:
        return "".join([piece async for piece in pieces(message)])

    async def home(request: Request) -> Response:
        if request.method == "POST":
            message = parse_qs((await request.body()).decode())["q"][0]
            history.extend([f"You: {message}", f"Bot: {await whole(message)}"])
            # Otherwise a reload would post the message again.
            return Response(status_code=303, headers={"location": "/"})
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in history)
        return HTMLResponse(page.replace("<!-- history -->", lines))

    async def as_json(request: Request) -> Response:
        return JSONResponse(await whole(await request.json()))

    async def hesitant(request: Request) -> Response:
        """Its first reply stops halfway, with the request still open."""

        async def events() -> AsyncIterator[str]:
            yield f"data: {json.dumps('Let me see.')}\n\n"
            if not history:
                history.append("paused")
                await asyncio.sleep(_PAUSE)
            yield f"data: {json.dumps(' That is a fair thing to ask.')}\n\nevent: end\ndata:\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    async def socket(connection: WebSocket) -> None:
        await connection.accept()
        async for message in connection.iter_text():
            async for piece in pieces(message):
                await connection.send_json(piece)
            await connection.send_json(None)

    return Starlette(
        routes=[
            Route("/", home, methods=["GET", "POST"]),
            Route("/json", as_json, methods=["POST"]),
            Route("/hesitant", hesitant),
            Route("/ping", lambda _: Response(status_code=204)),
            WebSocketRoute("/socket", socket),
            Mount("/", StaticFiles(directory=_HERE)),
        ]
    )


serve(create_app(sys.argv[1]))
