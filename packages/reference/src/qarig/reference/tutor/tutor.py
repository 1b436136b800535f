"""What the tutor does. Each public method is the answer to one route."""

from pathlib import Path
from typing import Any

from qarig.reference.tutor import backups
from qarig.reference.tutor.conversation import Conversation
from qarig.reference.tutor.course import CHAPTERS, LEVELS, QUESTIONS, Chapter
from qarig.reference.tutor.learner import Attempt, Guidance, Learner, Turn, new_id
from qarig.reference.tutor.serving import Refusal

Json = dict[str, Any]

_CHOICES = "abc"
_STEPS = ("读入数据", "计算结果", "整理输出")


def _attempt(target_id: str, code: str) -> Attempt:
    """A learner's code is parsed, never run."""
    try:
        compile(code, "<answer>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Attempt(target_id=target_id, code=code, compiles=False)
    return Attempt(target_id=target_id, code=code, compiles=True)


class Tutor:
    conversation_type = Conversation

    def __init__(self, folder: Path, progress_file: Path) -> None:
        self.folder, self.progress_file = folder, progress_file
        self.learner = Learner.load(progress_file)
        self.conversation = self.conversation_type(self._save)

    def session(self, session_id: str | None = None) -> Json:
        if session_id not in (None, self.learner.session_id):
            raise Refusal(404, "SESSION_NOT_FOUND", "没有这个会话，请刷新页面。")
        return {"session_id": self.learner.session_id}

    def progress(self) -> Json:
        learner = self.learner
        start = {"concept_id": learner.chapter.concept_id} if learner.placed else None
        return {
            "diagnostic": self._diagnostic_progress(),
            "current_level": LEVELS[learner.known] if learner.placed else "未诊断",
            "current_chapter_title": learner.chapter.title,
            "course_progress_percent": 100 * learner.known // len(CHAPTERS),
            "curriculum": [chapter.title for chapter in CHAPTERS],
            "progress_decision": {"learning_start": start},
        }

    async def prepare_question(self) -> None:
        """The questions are fixed, so there is nothing to write."""

    def check_project(self, goal: str) -> None:
        """Any goal will do, and so will none."""

    def first_chapter(self) -> Chapter:
        return self.learner.chapter

    def next_question(self) -> Json:
        answer = {"diagnostic_id": "diag_1", "progress": self._diagnostic_progress()}
        if self.learner.placed:
            return answer | {"question": None}
        question = QUESTIONS[len(self.learner.answers)]
        choices = [{"id": i, "text": t} for i, t in zip(_CHOICES, question.choices, strict=True)]
        asked = {"id": question.id, "concept_ids": [question.concept_id], "prompt": question.prompt}
        return answer | {"question": asked | {"choices": choices}}

    def answer(self, question_id: str, choice_id: str) -> Json:
        if self.learner.placed or question_id != QUESTIONS[len(self.learner.answers)].id:
            raise Refusal(409, "STALE_QUESTION", "这道题已经答过了，请刷新页面。")
        if choice_id not in list(_CHOICES):
            raise Refusal(400, "VALIDATION_ERROR", "请选择一个选项。")
        self.learner.answers.append(_CHOICES.index(choice_id))
        self._save()
        return self.next_question()

    def post_message(self, message: str) -> Json:
        if not message.strip():
            raise Refusal(400, "VALIDATION_ERROR", "消息不能为空。")
        self.conversation.admit()
        turn, history = Turn(question=message), list(self.learner.turns)
        self.learner.turns.append(turn)
        self.conversation.begin(turn, history)
        return {"accepted": True, "turn_id": turn.turn_id}

    def start_guidance(self) -> Json:
        self._require_placement(409)
        if self.learner.guidance is None:
            chapter = self.first_chapter()
            self.learner.guidance = Guidance(current_concept_id=chapter.concept_id)
            opening = f"我们从「{chapter.title}」开始。先试试这道练习：{chapter.exercise}"
            self.learner.turns.append(Turn(question="", reply=opening, done=True))
            self._save()
        return {"accepted": True, "state_id": self.learner.guidance.state_id}

    def snapshot(self) -> Json:
        guidance = self.learner.guidance
        practice = guidance and {"kind": "exercise_ready", "agent_action_id": guidance.action_id}
        return self.session() | {
            "turns": [turn.model_dump() for turn in self.learner.turns],
            "last_event_id": self.conversation.last_event_id,
            "tutor_agent_state": guidance and guidance.model_dump(exclude={"action_id"}),
            "active_practice_outcome": practice,
        }

    def next_exercise(self) -> Json:
        self._require_placement(409)
        chapter = self.learner.chapter
        exercise = {"id": f"ex_{chapter.concept_id}", "prompt": chapter.exercise}
        return {"kind": "exercise_ready", "exercise": exercise}

    def submit_exercise(self, exercise_id: str, code: str) -> Json:
        if exercise_id != self.next_exercise()["exercise"]["id"]:
            raise Refusal(404, "NOT_FOUND", "没有这道练习。")
        self.learner.exercise_attempts.append(attempt := _attempt(exercise_id, code))
        self._save()
        return {"compiles": attempt.compiles}

    def start_project(self) -> Json:
        self._require_placement(400)
        self.learner.project_id = self.learner.project_id or new_id("project")
        self._save()
        steps = [{"id": f"step_{number}", "title": title} for number, title in enumerate(_STEPS, 1)]
        return {"project_plan": {"id": self.learner.project_id}, "steps": steps}

    def submit_project_step(self, project_id: str, step_id: str, code: str) -> Json:
        steps = self.start_project()["steps"] if project_id == self.learner.project_id else []
        if step_id not in [step["id"] for step in steps]:
            raise Refusal(404, "NOT_FOUND", "没有这个项目步骤。")
        self.learner.project_submissions.append(attempt := _attempt(step_id, code))
        self._save()
        return {"compiles": attempt.compiles}

    def export(self) -> Json:
        learner = self.learner
        said = [
            (role, text)
            for t in learner.turns
            for role, text in (("user", t.question), ("assistant", t.reply))
        ]
        return {
            "sessions": [{"id": learner.session_id}],
            "messages": [
                {"role": role, "content_redacted_text": text} for role, text in said if text
            ],
            "tutor_agent_states": [learner.guidance.model_dump()] if learner.guidance else [],
            **learner.model_dump(include={"exercise_attempts", "project_submissions"}),
        }

    def back_up(self, passphrase: str) -> Json:
        data = self.learner.model_dump_json().encode()
        return {
            "backup_id": backups.seal(self.folder / "backups", data, passphrase),
            "encrypted": True,
        }

    def restore(self, backup_id: str, passphrase: str) -> Json:
        data = backups.unseal(self.folder / "backups", backup_id, passphrase)
        self.conversation.stop()
        self.learner = Learner.resume(data)
        self._save()
        return {"restored": True}

    def metrics(self) -> Json:
        turns = self.learner.turns
        return {
            "turns": len(turns),
            "model_errors": sum(turn.error is not None for turn in turns),
            "diagnostic_answers": len(self.learner.answers),
        }

    def _diagnostic_progress(self) -> Json:
        answered, placed = len(self.learner.answers), self.learner.placed
        status = "completed" if placed else "in_progress" if answered else "active"
        return {"completed": placed, "answered": answered, "diagnostic_status": status}

    def _require_placement(self, status: int) -> None:
        if not self.learner.placed:
            raise Refusal(status, "DIAGNOSTIC_REQUIRED", "请先完成初始测评。")

    def _save(self) -> None:
        self.learner.save(self.progress_file)
