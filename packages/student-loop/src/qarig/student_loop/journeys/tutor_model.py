"""What the fake model says to a tutor that asks it for JSON."""

import json
import secrets

from qarig.model_fake import Reply, Request

_GUIDANCE = "我们从最基础的概念开始，一步一步来。"


def in_the_tutors_format(request: Request, reply: Reply) -> Reply:
    """A tutor names the fields that it wants in its prompt. Any other reply stays as it is."""
    if "learner_facing_response" in request.prompt:
        action = {
            # The one kind of action that every state of the tutor accepts.
            "action_kind": "explain_status",
            "concept_id": None,
            "rationale": "The learner has asked where they stand.",
            "learner_facing_response": reply.text or _GUIDANCE,
            "expected_learning_signal": "The learner goes on.",
        }
        return reply.model_copy(update={"text": json.dumps(action, ensure_ascii=False)})
    if "answer_choice_id" in request.prompt and not reply.text:
        number = secrets.randbelow(10**6)
        choices = [{"id": name, "text": str(number + i)} for i, name in enumerate("abc")]
        question = {"prompt_md": f"print({number}) 会输出什么？", "choices": choices}
        return Reply(output=question | {"answer_choice_id": "a"})
    return reply
