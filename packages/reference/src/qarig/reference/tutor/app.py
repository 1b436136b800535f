"""The tutor's routes and its page."""

import os
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, Header, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from qarig.reference.tutor.serving import Refusal
from qarig.reference.tutor.tutor import Json, Tutor

Text = Annotated[str, Body(embed=True, max_length=20_000)]


def _session_routes(tutor: Tutor) -> APIRouter:
    async def known(session_id: str) -> None:
        tutor.session(session_id)

    routes = APIRouter(prefix="/sessions/{session_id}", dependencies=[Depends(known)])

    @routes.post("/messages")
    async def post_message(message: Text) -> Json:
        return tutor.post_message(message)

    @routes.post("/stop")
    async def stop() -> Json:
        tutor.conversation.stop()
        return {"accepted": True}

    @routes.get("/events")
    async def events(
        after: int = 0, last_event_id: Annotated[int | None, Header()] = None
    ) -> StreamingResponse:
        stream = tutor.conversation.follow(
            max(0, after if last_event_id is None else last_event_id)
        )
        return StreamingResponse(stream, media_type="text/event-stream")

    @routes.get("/snapshot")
    async def snapshot() -> Json:
        return tutor.snapshot()

    @routes.post("/guidance/start")
    async def start_guidance() -> Json:
        return tutor.start_guidance()

    return routes


def _learner_routes(tutor: Tutor) -> APIRouter:
    routes = APIRouter()

    @routes.post("/sessions")
    async def resume() -> Json:
        return tutor.session()

    @routes.get("/progress/me")
    async def progress() -> Json:
        return tutor.progress()

    @routes.get("/diagnostics/next")
    async def next_question() -> Json:
        await tutor.prepare_question()
        return tutor.next_question()

    @routes.post("/diagnostics/{diagnostic_id}/answers")
    async def answer(question_id: Text, answer: dict[str, str]) -> Json:
        return tutor.answer(question_id, answer.get("choice_id", ""))

    @routes.get("/exercises/next")
    async def next_exercise() -> Json:
        return tutor.next_exercise()

    @routes.post("/exercises/{exercise_id}/submissions")
    async def submit_exercise(exercise_id: str, code: Text) -> Json:
        return tutor.submit_exercise(exercise_id, code)

    @routes.post("/projects")
    async def start_project(project_goal: Text = "") -> Json:
        tutor.check_project(project_goal)
        return tutor.start_project()

    @routes.post("/projects/{project_id}/steps/{step_id}/submissions")
    async def submit_project_step(project_id: str, step_id: str, code: Text) -> Json:
        return tutor.submit_project_step(project_id, step_id, code)

    @routes.get("/data/export")
    async def export() -> Json:
        return tutor.export()

    @routes.post("/data/backups")
    async def back_up(passphrase: Text) -> Json:
        return tutor.back_up(passphrase)

    @routes.post("/data/backups/{backup_id}/restore")
    async def restore(backup_id: str, passphrase: Text) -> Json:
        return tutor.restore(backup_id, passphrase)

    @routes.get("/metrics")
    async def metrics() -> Json:
        return tutor.metrics()

    return routes


async def _refuse(_: Request, error: Any) -> JSONResponse:
    if not isinstance(error, Refusal):
        error = Refusal(400, "VALIDATION_ERROR", "请求的内容不完整，或者太长了。")
    return JSONResponse(
        error.body, error.status, {"retry-after": "10"} if error.status == 429 else None
    )


def create_app(kind: type[Tutor] = Tutor) -> FastAPI:
    """Its data goes to `APP_DATA_DIR`, and its progress to `PROGRESS_DB_PATH`."""
    folder = Path(os.environ.get("APP_DATA_DIR", ".qa/tutor"))
    tutor = kind(folder, Path(os.environ.get("PROGRESS_DB_PATH", folder / "progress.db")))
    app = FastAPI(
        openapi_url=None, exception_handlers={Refusal: _refuse, RequestValidationError: _refuse}
    )
    app.include_router(_learner_routes(tutor), prefix="/api")
    app.include_router(_session_routes(tutor), prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app
