"""The same reply, in the forms that other servers and proxies give it."""

from qarig.core import Checks, Observed
from qarig.core.reports.text import count
from qarig.model_fake.variations.catalog import everyday_forms
from qarig.student_loop.actions.session import Session
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_SAYS = "Zoë says 你好 to you."


async def _shown(session: Session, **manner: str) -> str:
    turn = session.upstream.new_turn()
    turn.says, turn.manner = _SAYS, manner
    await session.ask(turn)
    return " ".join(session.between(turn.opening, turn.closing).split())


# Alone, because a form applies to every reply of the fake.
@checks.must("reply.forms", alone=True)
async def forms(stage: Stage) -> Observed:
    """The chat works with one provider, and breaks with Azure, OpenRouter or a proxy."""
    async with stage.session("get replies in other valid forms") as session:
        model = stage.upstream.model
        assert model
        usual = await _shown(session)
        dialect = session.history.turns[0].requests[0].dialect

        async def require_usual(when: str, **manner: str) -> None:
            session.after = when
            if (shown := await _shown(session, **manner)) != usual:
                session.fail_afterwards("the reply is changed", shown, usual=usual)

        valid = everyday_forms(dialect, calls=False)
        try:
            for form in valid:
                model.configure(forms=[form.id])
                await require_usual(f"in form {form}")
        finally:
            model.configure(forms=())
        # Servers of this API send it unasked.
        if thinks := dialect == "chat":
            await require_usual("with thinking before the text", thinking="Let me think.")
    return Observed(count(len(valid) + thinks, "form"))
