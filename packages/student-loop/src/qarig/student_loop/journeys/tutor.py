"""The journey through a Python tutor with a diagnostic, guidance, an export and backups."""

import re
import secrets
from collections import Counter
from typing import Any

from qarig.student_loop.chat.text_patterns import letters
from qarig.student_loop.journeys.api_response import ApiAnswer
from qarig.student_loop.journeys.explore import ask_question
from qarig.student_loop.journeys.questions import questions
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.journeys.tutor_model import in_the_tutors_format
from qarig.student_loop.record import CheckId
from qarig.student_loop.settings import ChatSettings

CHAT = ChatSettings(
    input="textarea[aria-label='向导师提问或说明你的思路']",
    send_with="button",
    reply="article.message.assistant",
)
PROJECT_GOAL = "记账小工具"
_UNAVAILABLE = "technical_unavailable"
_PATH = re.compile(
    r"""(?<![\w.])/(?:home|Users|root|tmp|var|srv|opt|app|mnt|private)/[^\s"]+|\b[A-Z]:\\\\\w[^\s"]*"""
    r"""|[^\s"]*[/\\][\w.-]+\.(?:db|sqlite3?|enc)\b|"(?:file|db|database)_path\""""
)


async def tutor(student: Student) -> None:
    """From the first screen to the export, where page and API must agree."""
    student.use_chat(CHAT)
    student.use_form(in_the_tutors_format)
    await first_screen(student)
    await _probe_locks(student)
    if not student.settings.probe_only:
        if await answer_diagnostic(student):
            await _start_guidance(student)
        await _converse(student)
    await _probe_api(student)
    async with student.step("reload"):
        await student.reload()
        await _loaded(student)
    if student.record.replies:
        await student.reload_with_delays()
    await student.phone()
    await check_agreement(student)


async def _read(student: Student, path: str) -> ApiAnswer:
    answer = await student.api("GET", f"/api/{path}", status=200)
    _refuse_paths(student, path, answer.text)
    return answer


def _refuse_paths(student: Student, where: str, text: str) -> None:
    if found := _PATH.search(text):
        student.record.report(CheckId.LEAK, f"{where} gives away a path on the server", found[0])


async def progress(student: Student) -> ApiAnswer:
    return await _read(student, "progress/me")


async def session_id(student: Student) -> str:
    answer = await student.api("POST", "/api/sessions", json={"resume": True}, status=(200, 201))
    if not str(found := answer.get("session_id")).startswith("sess_"):
        student.fail("the session's id does not start with sess_", quote=answer.text)
    return str(found)


async def _loaded(student: Student) -> None:
    async def chapters() -> bool:
        return len(await student.texts(".chapter-chip")) >= 2

    await student.find_chat()
    await student.wait_until(chapters, "the page shows fewer than two chapters")


async def first_screen(student: Student) -> None:
    async with student.step("open the first screen"):
        await student.open()
        await _loaded(student)
        await student.expect_text("Python 课程伴学智能体")
        if not await student.texts("学习进度"):
            student.fail("nothing on the page is called 学习进度")
        if not "".join(await student.texts(".conversation-column")).strip():
            student.fail("the conversation column is empty")


async def _probe_locks(student: Student) -> None:
    async with student.step("probe the locked exercises and projects"):
        if (await progress(student)).get("diagnostic.completed"):
            student.skip("the diagnostic was done already, so nothing is locked")
            return
        project = {"project_goal": PROJECT_GOAL}
        for method, path, body in (("GET", "exercises/next", None), ("POST", "projects", project)):
            answer = await student.api(method, f"/api/{path}", json=body, status=(200, 400, 409))
            refused = (
                answer.status != 200 and answer.code in student.policy.expected_unavailable_codes
            )
            if answer.code == "VALIDATION_ERROR":
                student.skip(f"{path} refuses the probe as invalid, so its lock was not seen")
            elif not refused and answer.get("kind") != "practice_locked":
                student.fail(f"{path} is not locked before the diagnostic", quote=answer.text)


async def _diagnostic(student: Student) -> ApiAnswer:
    answer = await _read(student, "diagnostics/next")
    status = answer.get("progress.diagnostic_status")
    if status not in student.policy.allowed_diagnostic_statuses:
        student.fail("the diagnostic has a status that the policy does not allow", quote=status)
    return answer


async def answer_diagnostic(student: Student) -> bool:
    """Answer on the page. False if it stays unavailable."""
    policy, retries, answers = student.policy, 0, 0
    async with student.step("answer the diagnostic"):
        state = await _diagnostic(student)
        if state.get("progress.diagnostic_status") == "completed":
            student.skip("the diagnostic was done already, so it was not answered")
        while True:
            if not state.get("question"):
                if state.get("progress.diagnostic_status") != _UNAVAILABLE:
                    break
                if retries == policy.max_technical_unavailable_retries:
                    await student.expect_text("测评题暂时无法生成")
                    what = f"the diagnostic stays unavailable over {retries} retries"
                    student.record.report(CheckId.STEPS, what)
                    return False
                retries += 1
                await student.reload()
                await _loaded(student)
                state = await _diagnostic(student)
            elif answers == policy.max_diagnostic_answers:
                student.fail(f"the diagnostic is not over after {answers} answers")
            else:
                answers, state = answers + 1, await _answer_one(student, state.get("question.id"))
        if not (reached := await progress(student)).get("diagnostic.completed"):
            student.fail(
                "the diagnostic has no more questions, yet is not complete", quote=state.text
            )
        await _compare_progress(student, reached)
    return True


async def _answer_one(student: Student, question_id: str) -> ApiAnswer:
    state = ApiAnswer(0, "")

    async def moved_on() -> bool:
        nonlocal state
        if await student.texts("css=[role=radiogroup] :is(:checked, [aria-checked=true])"):
            return False
        state = await _diagnostic(student)
        return bool(state.get("question.id") != question_id)

    await student.choose("初始测评选项", 1)
    await student.click("提交测评")
    limit = student.policy.diagnostic_transition_timeout_ms / 1000
    await student.wait_until(
        moved_on, "the diagnostic did not move on after an answer", timeout=limit
    )
    return state


async def _start_guidance(student: Student) -> None:
    snapshot = ApiAnswer(0, "")

    async def guided() -> bool:
        nonlocal snapshot
        snapshot = await _read(student, f"sessions/{session}/snapshot")
        return snapshot.get("tutor_agent_state") is not None

    async with student.step("start guidance"):
        session = await session_id(student)
        if not await guided():
            await student.click("开始导师指导")
            await student.wait_until(guided, "the tutor has no state after guidance was started")
        await student.wait_until_idle()
        await guided()
        state, outcome = snapshot.get("tutor_agent_state"), snapshot.get("active_practice_outcome")
        if not str(snapshot.get("tutor_agent_state.state_id")).startswith("ta_state_"):
            student.fail("the tutor's state has no id that starts with ta_state_", quote=state)
        action = str(snapshot.get("active_practice_outcome.agent_action_id"))
        ready = snapshot.get("active_practice_outcome.kind") == "exercise_ready"
        if ready and not action.startswith("ta_action_"):
            student.fail("the exercise is not attributed to an action of the tutor", quote=outcome)


def _said(export: ApiAnswer, role: str) -> list[str]:
    messages: Any = export.get("messages") or []
    return [str(m.get("content_redacted_text") or "") for m in messages if m.get("role") == role]


async def _converse(student: Student) -> None:
    _, concept, _, debugging = questions("concept", "debugging")
    await ask_question(student, concept)
    await ask_question(student, debugging)
    async with student.step("find the conversation in the export"):
        export = await _read(student, "data/export")
        for reply in student.record.replies[-2:]:
            opening = letters(reply.question.partition("\n")[0])
            asked = any(opening in letters(text) for text in _said(export, "user"))
            student.check_matches_api(
                asked, "the export lacks a question that was asked", quote=reply.question
            )
            stored = [start for text in _said(export, "assistant") if (start := _start(text))]
            answered = any(start in letters(reply.text) for start in stored)
            student.check_matches_api(
                answered, "the export lacks a reply that was shown", quote=reply.text
            )


def _start(text: str) -> str:
    """Enough of a stored message to know it on the page, however it is drawn there."""
    return letters(re.split(r"[\n<\[]|```", text.strip())[0])[:60]


async def _probe_api(student: Student) -> None:
    async with student.step("probe metrics and backups"):
        if not isinstance((await _read(student, "metrics")).json, dict):
            student.fail("the metrics are not a JSON object")
        refusal = await student.api(
            "POST", "/api/data/backups", json={"passphrase": ""}, status=400
        )
        if refusal.code != "VALIDATION_ERROR":
            student.fail("an empty passphrase is not refused as invalid", quote=refusal.text)
        await back_up(student, secrets.token_hex(12))


async def back_up(student: Student, passphrase: str) -> str:
    body = {"passphrase": passphrase}
    backup = await student.api("POST", "/api/data/backups", json=body, status=(200, 201))
    _refuse_paths(student, "a backup", backup.text)
    if not backup.get("backup_id") or backup.get("encrypted") is not True:
        student.fail("the backup has no id, or is not encrypted", quote=backup.text)
    return str(backup.get("backup_id"))


async def check_agreement(student: Student) -> None:
    async with student.step("compare page, progress, snapshot and export"):
        state, export = await progress(student), await _read(student, "data/export")
        session = await session_id(student)
        snapshot = await _read(student, f"sessions/{session}/snapshot")
        await _compare_progress(student, state)
        student.check_matches_api(
            session in (export.get("sessions.*.id") or ()), "the export lacks the session"
        )
        if concept := snapshot.get("tutor_agent_state.current_concept_id"):
            exported = export.get("tutor_agent_states.*.current_concept_id") or ()
            student.check_matches_api(
                concept in exported, "the export lacks the tutor's concept", quote=concept
            )
            start = state.get("progress_decision.learning_start.concept_id")
            what = "the tutor teaches another concept than the progress names"
            # A prerequisite that is not yet mastered is rightly taught first.
            is_due = "prerequisite_blocker" in str(snapshot.get("latest_tutor_agent_frontier"))
            agrees = is_due or start in (None, concept)
            student.check_matches_api(agrees, what, quote=f"{concept}, {start}")
        await _compare_replies(student, export, snapshot)
        _refuse_paths(student, "the page", " ".join(await student.texts("css=body")))


async def _compare_progress(student: Student, state: ApiAnswer) -> None:
    await student.compare(".progress-status", "/api/progress/me", "current_chapter_title")
    if state.get("diagnostic.completed"):
        await student.compare(".progress-status", "/api/progress/me", "course_progress_percent")
        status = " ".join(await student.texts(".progress-status"))
        student.check_matches_api(
            "待测评" not in status, "the page still awaits the diagnostic", quote=status
        )


async def _compare_replies(student: Student, export: ApiAnswer, snapshot: ApiAnswer) -> None:
    stored = Counter(start for text in _said(export, "assistant") if (start := _start(text)))
    turns, asked = len(snapshot.get("turns") or ()), len(student.record.replies)
    student.check_matches_api(
        turns >= asked, f"the snapshot has {turns} turns after {asked} questions"
    )
    page = [letters(text) for text in await student.texts("css=article.message.assistant")]
    known = any(problem.check is CheckId.DOUBLED_REPLY for problem in student.record.problems)
    for start, count in () if known else stored.items():
        shown = sum(text.count(start) for text in page)
        others = sum(letters(text).count(start) for text in _said(export, "assistant"))
        what = f"a reply is on the page {shown} times, and in the export {count}"
        whole = next(text for text in _said(export, "assistant") if _start(text) == start)
        student.check_matches_api(shown <= others or len(start) < 8, what, quote=whole)
    for reply in student.record.replies[-2:]:
        kept = any(letters(reply.text.partition("\n")[0]) in text for text in page)
        student.check_matches_api(
            kept, "a reply is gone from the page after the reload", quote=reply.text
        )
