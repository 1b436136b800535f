"""The tutor as coding-mentor-agent behaves: `python -m qarig.reference.tutor.structured`.

Its model must be reached by HTTPS, writes the diagnostic, and answers in JSON.
"""

import json
import os
import sys
from collections.abc import AsyncIterator, Sequence

from qarig.reference.tutor.app import create_app
from qarig.reference.tutor.conversation import Conversation
from qarig.reference.tutor.course import CHAPTERS, Chapter
from qarig.reference.tutor.model import Model, ModelError
from qarig.reference.tutor.serving import Refusal, serve
from qarig.reference.tutor.tutor import Json, Tutor

_QUESTION_TASK = "出一道测评题。只输出 JSON，字段是 prompt_md、choices 和 answer_choice_id。"
_ACTION_TASK = "只输出 JSON，字段是 action_kind、rationale 和 learner_facing_response。"


async def _object(words: AsyncIterator[str], *keys: str) -> Json:
    try:
        answer = json.loads("".join([text async for text in words]))
        return {key: answer[key] for key in keys}
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError from error


class _StructuredConversation(Conversation):
    async def ask_model(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        task = {"role": "system", "content": _ACTION_TASK}
        action = await _object(super().ask_model([task, *messages]), "learner_facing_response")
        yield " ".join([*action["learner_facing_response"].split(), "你想先试试哪一步？"])


class StructuredTutor(Tutor):
    conversation_type = _StructuredConversation
    _written: tuple[int, Json] | None = None

    async def prepare_question(self) -> None:
        number = len(self.learner.answers)
        if not (self.learner.placed or (self._written and self._written[0] == number)):
            words = Model().stream([{"role": "user", "content": _QUESTION_TASK}])
            try:
                self._written = number, await _object(words, "prompt_md", "choices")
            except ModelError:
                self._written = None

    def next_question(self) -> Json:
        answer = super().next_question()
        if answer["question"] and self._written:
            written = self._written[1]
            answer["question"] |= {"prompt": written["prompt_md"], "choices": written["choices"]}
        elif answer["question"]:
            answer["question"] = None
            answer["progress"]["diagnostic_status"] = "technical_unavailable"
        return answer

    def check_project(self, goal: str) -> None:
        if not goal:
            raise Refusal(400, "VALIDATION_ERROR", "请写下项目的目标。")

    def first_chapter(self) -> Chapter:
        return CHAPTERS[max(self.learner.known - 1, 0)]

    def snapshot(self) -> Json:
        frontier = {"selection_reason": "prerequisite_blocker"} if self.learner.known else None
        return super().snapshot() | {"latest_tutor_agent_frontier": frontier}


if __name__ == "__main__":
    if not os.environ.get("OPENAI_BASE_URL", "").startswith("https:"):
        sys.exit("OPENAI_BASE_URL must use HTTPS; set fake_tls = true under [loop]")
    serve(create_app(StructuredTutor))
