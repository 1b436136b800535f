"""Everything that the tutor knows about its one learner, and the file that keeps it."""

import secrets
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from qarig.core.files import replace_text
from qarig.reference.tutor.course import CHAPTERS, QUESTIONS, Chapter


def new_id(kind: str) -> str:
    return f"{kind}_a{secrets.token_hex(8)}"


class Turn(BaseModel):
    turn_id: str = Field(default_factory=lambda: new_id("turn"))
    question: str
    reply: str = ""
    error: str | None = None
    done: bool = False


class Guidance(BaseModel):
    state_id: str = Field(default_factory=lambda: new_id("ta_state"))
    action_id: str = Field(default_factory=lambda: new_id("ta_action"))
    current_concept_id: str


class Attempt(BaseModel):
    target_id: str
    code: str
    compiles: bool


class Learner(BaseModel):
    version: int = 1
    session_id: str = Field(default_factory=lambda: new_id("sess"))
    answers: list[int] = []
    turns: list[Turn] = []
    guidance: Guidance | None = None
    exercise_attempts: list[Attempt] = []
    project_id: str | None = None
    project_submissions: list[Attempt] = []

    @property
    def placed(self) -> bool:
        return len(self.answers) >= len(QUESTIONS)

    @property
    def known(self) -> int:
        """How many chapters lie before the first wrong answer."""
        wrong = (i for i, answer in enumerate(self.answers) if answer != QUESTIONS[i].correct)
        return next(wrong, len(self.answers)) if self.placed else 0

    @property
    def chapter(self) -> Chapter:
        return CHAPTERS[self.known]

    @classmethod
    def resume(cls, saved: bytes) -> Self:
        """A reply that was under way when this was saved will never go on."""
        learner = cls.model_validate_json(saved)
        for turn in learner.turns:
            turn.done = True
        return learner

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.resume(path.read_bytes()) if path.exists() else cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_text(path, self.model_dump_json())
