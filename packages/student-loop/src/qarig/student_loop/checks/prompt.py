"""What the model is sent."""

import json

from qarig.core import Checks
from qarig.student_loop.actions import chats
from qarig.student_loop.actions.session import transcript
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_TURNS = 7
_SPECIAL = "Is 1 < 2 && \"é\" != '中文' true at 100% + 5?"
_CODE = "```python\nif ready:\n    start()\n```"


@checks.must("prompt.history")
async def history(stage: Stage) -> None:
    """The model answers another conversation than the one that the user sees."""
    async with stage.session(f"hold a conversation of {_TURNS} turns") as session:
        session.habits = ()
        for _ in range(_TURNS):
            await session.ask()


@checks.must("prompt.new-chat")
async def new_chat(stage: Stage) -> None:
    """A new chat is answered as if it were the old one."""
    async with stage.session("start a new chat, and go back to the old one") as session:
        await session.ask()
        first = session.history.turns
        await chats.require_new_chat(session)
        session.after = "in a new chat"
        await session.ask()
        if await chats.open_from_list(session, first):
            session.after = "back in an earlier chat"
            await session.settle()
            await session.ask()


@checks.must("prompt.verbatim")
async def verbatim(stage: Stage) -> None:
    """The model is asked about other text or code than the user wrote."""
    async with stage.session("send code and special characters") as session:
        turn = stage.upstream.new_turn()
        code = [_CODE] * await session.takes_line_breaks()
        turn.asks = "\n\n".join([_SPECIAL, *code, "Why?"]) if code else _SPECIAL
        await session.ask(turn)
        # Some apps put the message into JSON, and a form sends each line break as CR LF.
        prompts = [r.prompt.replace("\r\n", "\n") for r in turn.requests]
        for part, what in ((_SPECIAL, "special characters"), *((c, "lines of code") for c in code)):
            forms = (part, *(json.dumps(part, ensure_ascii=a).strip('"') for a in (True, False)))
            if not any(form in prompt for form in forms for prompt in prompts):
                # As literals, since a changed space or line break does not show otherwise.
                prompt = list(map(repr, transcript(turn)))
                session.fail(f"{what} reach the model changed", typed=repr(part), prompt=prompt)
