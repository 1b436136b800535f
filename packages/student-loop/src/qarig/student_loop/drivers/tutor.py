"""Drives a tutor through its own API: sets and reads its progress, and restores a backup."""

import secrets

from qarig.student_loop.journeys.api_response import ApiAnswer
from qarig.student_loop.journeys.explore import ask_question
from qarig.student_loop.journeys.questions import SHORT, tagged
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.journeys.tutor import PROJECT_GOAL, back_up, progress, session_id
from qarig.student_loop.journeys.tutor_model import in_the_tutors_format

_REFUSALS = (400, 404, 405, 409)
_CODE = "print(sum([1, 2, 3]))\n"


class Unreachable(Exception):
    """The app offers no way to get there. The message says why."""


async def current_progress(student: Student) -> str:
    state = await progress(student)
    if not state.get("diagnostic.completed"):
        return "partial" if state.get("diagnostic.answered") else "fresh"
    export = (await student.api("GET", "/api/data/export", status=200)).json
    filled = [key for key, rows in export.items() if rows] if isinstance(export, dict) else []
    attempts = [key for key in filled if "attempt" in key or "submission" in key]
    return next(
        (kind for kind in ("project", "exercise") if any(kind in key for key in attempts)),
        "completed",
    )


async def _call(student: Student, method: str, path: str, **body: object) -> ApiAnswer:
    json = body if method == "POST" else None
    answer = await student.api(method, f"/api/{path}", json=json, status=(200, 201, *_REFUSALS))
    if answer.status in _REFUSALS:
        raise Unreachable(f"{method} /api/{path} answers {answer.status} {answer.code or ''}")
    return answer


async def _answer(student: Student) -> None:
    state = await _call(student, "GET", "diagnostics/next")
    if not (question := state.get("question.id")):
        raise Unreachable("the diagnostic offers no question")
    path = f"diagnostics/{state.get('diagnostic_id') or question}/answers"
    answer = {"choice_id": state.get("question.choices.0.id")}
    await _call(student, "POST", path, question_id=question, answer=answer)


async def advance(student: Student, wanted: str) -> None:
    student.use_form(in_the_tutors_format)
    state = await current_progress(student)
    if state == "fresh" and wanted == "partial":
        await _answer(student)
    elif wanted not in ("fresh", "partial"):
        for _ in range(student.policy.max_diagnostic_answers):
            if (await progress(student)).get("diagnostic.completed"):
                break
            await _answer(student)
    session = await session_id(student)
    if wanted == "exercise" and state != wanted:
        if not (exercise := (await _call(student, "GET", "exercises/next")).get("exercise.id")):
            raise Unreachable("the app offers no exercise")
        await _call(
            student, "POST", f"exercises/{exercise}/submissions", session_id=session, code=_CODE
        )
    if wanted == "project" and state != wanted:
        project = await _call(
            student, "POST", "projects", session_id=session, project_goal=PROJECT_GOAL
        )
        path = f"projects/{project.get('project_plan.id')}/steps/{project.get('steps.0.id')}"
        await _call(student, "POST", f"{path}/submissions", session_id=session, code=_CODE)
    if (state := await current_progress(student)) != wanted:
        raise Unreachable(
            f"the app's progress is {state}, and cannot be reset; --start gives fresh data"
        )


async def restore_backup(student: Student) -> bool:
    """False if the app has no route for it."""
    passphrase = secrets.token_hex(12)

    async def messages() -> object:
        return (await student.api("GET", "/api/data/export", status=200)).get("messages")

    async with student.step("back up, go on, and restore"):
        before, backup = await messages(), await back_up(student, passphrase)
        await ask_question(student, tagged(SHORT), title="after the backup")
        changed = await messages() != before
        path, body = f"/api/data/backups/{backup}/restore", {"passphrase": passphrase}
        if (await student.api("POST", path, json=body, status=(200, 404, 405))).status != 200:
            return False
        student.check_matches_api(
            changed and await messages() == before, "the restored export is not the saved one"
        )
        await student.reload()
        await student.find_chat()
    return True
