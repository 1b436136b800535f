"""Replies as other models, servers and proxies give them."""

import contextlib

from qarig.core import Checks, Observed, WaitTimeoutError, wait_for
from qarig.core.reports.text import count
from qarig.core.suites.slow_model import SLOW_SECONDS
from qarig.model_fake.variations.catalog import everyday_forms
from qarig.student_loop.actions.session import Session
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_SAYS = "Zoë says 你好 to you."
_DELTAS = {
    "words that repeat": "It is very very very very long.",
    "the words of an event stream": "Each data: line comes before [DONE] does.",
}


async def _shown(session: Session, says: str = _SAYS, /, **manner: str) -> str:
    turn = session.upstream.new_turn()
    turn.says, turn.manner = says, manner
    await session.ask(turn)
    return " ".join(session.between(turn.opening, turn.closing).split())


async def _require_shown(session: Session, says: str) -> None:
    shown = await _shown(session, says)
    # An animation may put each word on a line of the snapshot.
    if not await session.wait(lambda: "".join(says.split()) in "".join(session.text.split())):
        session.fail_afterwards("the reply is changed", shown, sent=says)


@checks.must("reply.deltas")
async def deltas(stage: Stage) -> None:
    """A delta is dropped as a duplicate of the last, or is taken for the end of the stream."""
    async with stage.session("get replies that mislead a stream's reader") as session:
        await session.ask()
        for what, says in _DELTAS.items():
            session.after = f"with {what}"
            await _require_shown(session, says)


@checks.should("reply.slow")
async def slow(stage: Stage) -> None:
    """A default timeout in the page or its server ends each reply for which the model thinks."""
    async with stage.session("wait for a model that thinks") as session:
        await session.ask()
        session.after = f"with a reply that takes {SLOW_SECONDS} s"
        gate = await session.start(turn := stage.upstream.new_turn(), midway=False)
        await session.wait(lambda: gate.arrivals)
        with contextlib.suppress(WaitTimeoutError):
            await wait_for(lambda: not gate.held, timeout=SLOW_SECONDS)
            session.fail_afterwards("the app hangs up on the model")
        gate.release()
        await session.finish(turn)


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
