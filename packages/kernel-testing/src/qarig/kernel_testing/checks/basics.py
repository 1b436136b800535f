"""What one replica owes one user."""

from typing import Any

from qarig.core import Checks, Inconclusive, Observed, Skip
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.invariants import ends
from qarig.kernel_testing.suite.rig import Rig

checks = Checks[Rig]()

QUIET = 1.0
"""Seconds for which something that must not happen is given the chance to."""


async def require_answer(talk: Dialogue, when: str, **script: Any) -> None:
    turn = await talk.ask(**script)
    if not turn.answered(talk.items):
        raise talk.finding(f"a message {when} got no answer: {talk.fate_of(turn)}")


@checks.must("basics.reply")
async def reply(rig: Rig) -> None:
    """A message gets the model's answer, whole and once. Else the user reads something else."""
    async with rig.dialogue() as talk:
        turn = await talk.ask()
        talk.verify("reply", "doubled")
        if not turn.answered(talk.items):
            raise talk.finding(f"the history lacks the model's answer {turn.answer!r}")


@checks.must("basics.one-terminal")
async def one_terminal(rig: Rig) -> None:
    """A run ends with exactly one terminal event. With none, a client waits for ever; with two,
    it ends the next run early.
    """
    async with rig.dialogue() as talk:
        await talk.ask()
        await talk.until(lambda: sum(map(len, ends(talk.items))) > 1, timeout=QUIET)
        talk.verify("terminal")


@checks.must("basics.history-order")
async def history_order(rig: Rig) -> None:
    """The history has each message before its reply, in the order of posting. Else a reloaded
    page tells another story.
    """
    async with rig.dialogue() as talk:
        for _ in range(3):
            await talk.ask()
        talk.verify("order")
        said = " ".join(item.text for item in talk.items if item.kind in ("user", "assistant"))
        places = [said.find(text) for t in talk.turns for text in (t.marker, t.words[0])]
        places = [place for place in places if place >= 0]
        if places != sorted(places):
            raise talk.finding("the messages and replies are not in the order in which they came")


@checks.must("basics.concurrent-posts")
async def concurrent_posts(rig: Rig) -> Observed:
    """Posts during a run are queued, refused or run beside it, as promised, and each one that is
    accepted is answered once. Else a fast typist loses messages.
    """
    promise = rig.promises.concurrency
    async with rig.dialogue() as talk:
        await talk.held(await talk.say(hold="midway"))
        later = [talk.send(at=number % len(rig.urls)) for number in range(4)]
        await talk.until(lambda: all(turn.posted for turn in later), timeout=2 * QUIET)
        overlap = await talk.until(lambda: any(t.model_calls for t in later), timeout=QUIET)
        if overlap and promise != "parallel":
            raise talk.finding(f"two runs of one conversation overlapped; the promise is {promise}")
        await talk.finish()
        answers = [turn.posted or "no answer" for turn in later]
        if set(answers) - {"accepted", "busy" if promise == "reject" else "accepted"}:
            raise talk.finding(f"the posts gave {', '.join(answers)}; the promise is {promise}")
        for turn in talk.turns:
            if turn.posted == "accepted" and not turn.answered(talk.items):
                raise talk.finding(f"{turn} was accepted, but not answered")
        return Observed(", ".join(answers))


@checks.must("basics.tool-once")
async def tool_once(rig: Rig) -> None:
    """One call by the model is one effect. Else a mail is sent twice."""
    async with rig.dialogue(tool=True) as talk:
        await talk.held(await talk.say(tool=True, hold="tool"))
        await talk.finish("effect", "unended", "lost")


async def _survives(rig: Rig, what: str, **failure: Any) -> Observed:
    """The run may fail, or try again and finish. It may not hang, nor call a fragment done."""
    async with rig.dialogue() as talk:
        # A server that answers within the request may fail the post instead of the run.
        turn = talk.send(**failure)
        await talk.finish("lost", "unended")
        if not turn.rules[0].used:
            raise Inconclusive("the run did not call the model as the first one did")
        state = talk.state_of(turn)
        # An apology in place of the answer is the server's own choice of words.
        told = [i for i in talk.items if i.kind == "assistant" and i.text.strip()]
        apology = any(turn.words[0] not in item.text for item in told)
        if state == "finished" and not turn.answered(talk.items) and not apology:
            raise talk.finding(f"after {what}, the run ended as finished without a whole answer")
        talk.verify("terminal", "doubled")
        await require_answer(talk, f"after {what}")
        return Observed(talk.fate_of(turn))


@checks.must("basics.model-error")
async def model_error(rig: Rig) -> Observed:
    """A model's error ends the run as failed, and the next message works. Else the user stares
    at a spinner, or at an empty reply.
    """
    await _survives(rig, "a 500 from the model", error="server", times=1)
    return await _survives(rig, "a 400 from the model", error="invalid_request")


@checks.must("basics.cut-stream")
async def cut_stream(rig: Rig) -> Observed:
    """A model connection that drops fails the run or is tried again. Else half an answer passes
    for the whole.
    """
    return await _survives(rig, "a dropped model connection", fault="cut", after=2, times=1)


@checks.should("basics.truncated-stream")
async def truncated_stream(rig: Rig) -> Observed:
    """A model stream that closes cleanly before its end, as when a proxy times out, fails the run
    or is tried again. OpenAI's SDK raises nothing then, so half an answer passes for the whole.
    """
    if rig.main_call.get("stream") is False:
        raise Skip("the server asks the model for whole replies, not for a stream")
    return await _survives(rig, "a model stream cut short", fault="truncate", after=2, times=1)
