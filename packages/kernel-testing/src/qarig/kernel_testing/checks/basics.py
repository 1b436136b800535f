"""What one replica owes one user."""

from typing import Any

from qarig.core import Checks, Observed, Skip
from qarig.core.suites.slow_model import SLOW_SECONDS
from qarig.kernel_testing.harness.cancels import cancelled_run, require_stopped, time_left
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.invariants import ends
from qarig.kernel_testing.harness.special_cases import special_case_of

checks = Checks[KernelHarness](timeout=None)


@checks.must("basics.reply")
async def reply(harness: KernelHarness) -> None:
    """A message gets the model's answer, whole and once. Else the user reads something else."""
    async with harness.conversation() as conversation:
        turn = await conversation.post_and_wait()
        conversation.verify("reply", "doubled")
        if not turn.answered(conversation.items):
            raise conversation.finding(f"the history lacks the model's answer: {turn.answer!r}")


@checks.must("basics.one-terminal")
async def one_terminal(harness: KernelHarness) -> None:
    """A run ends with exactly one terminal event. With none, a client waits for ever; with two,
    it ends the next run early.
    """
    if harness.promises.run_in_request:
        raise Skip("a run ends with its request, and so just once: see promises.run_in_request")
    async with harness.conversation() as conversation:
        await conversation.post_and_wait()
        await conversation.happens(lambda: sum(map(len, ends(conversation.items))) > 1)
        conversation.verify("terminal")


@checks.must("basics.history-order")
async def history_order(harness: KernelHarness) -> None:
    """The history has each message before its reply, in the order of posting. Else a reloaded
    page tells another story.
    """
    harness.need_server_history()
    async with harness.conversation() as conversation:
        for _ in range(3):
            await conversation.post_and_wait()
        conversation.verify("order")
        said = " ".join(
            item.text for item in conversation.items if item.kind in ("user", "assistant")
        )
        places = [said.find(text) for t in conversation.turns for text in (t.marker, t.words[0])]
        places = [place for place in places if place >= 0]
        if places != sorted(places):
            raise conversation.finding("the messages and replies are out of order")


@checks.must("basics.concurrent-posts")
async def concurrent_posts(harness: KernelHarness) -> Observed:
    """Posts during a run are queued, refused or run beside it, as promised, and each one that is
    accepted is answered once. Else a fast typist loses messages.
    """
    promise = harness.promises.concurrency
    async with harness.conversation() as conversation:
        await conversation.hold_run()
        later = [conversation.start_post(at=number % len(harness.urls)) for number in range(4)]
        await conversation.until(
            lambda: all(turn.posted for turn in later), 2 * conversation.quiet_period
        )
        overlap = await conversation.happens(lambda: any(t.model_calls for t in later))
        if overlap and promise != "parallel":
            conversation.release()
            await conversation.wait_idle(harness.timeout / 2)
            lost = [problem.text for problem in conversation.problems() if problem.kind == "lost"]
            broken = f"two runs of one conversation overlapped; the promise is {promise}"
            raise conversation.findings([broken, *lost])
        # A server that has opened its stream can refuse only by failing the run at once.
        may_fail = promise == "reject" and harness.promises.run_in_request
        failed = [turn for turn in later if may_fail and conversation.state_of(turn) == "failed"]
        await conversation.finish()
        busy = [turn for turn in failed if turn.posted == "accepted" and not turn.model_calls]
        answers = ["busy" if turn in busy else turn.posted or "no answer" for turn in later]
        if set(answers) - {"accepted", "busy" if promise == "reject" else "accepted"}:
            for turn in later:
                if promise != "reject":
                    conversation.require_not_rate_limited(conversation.client.traces.get(turn.text))
            summary = f"posts during a run broke the promise {promise!r}: {', '.join(answers)}"
            raise conversation.finding(summary)
        for turn in (turn for turn in conversation.turns if turn not in busy):
            if turn.posted == "accepted" and not turn.answered(conversation.items):
                raise conversation.finding(f"{turn} was accepted, but not answered")
        return Observed(", ".join(answers))


@checks.should("basics.same-message")
async def same_message(harness: KernelHarness) -> None:
    """The same text, sent again after its answer, begins a new run. Else a second "yes" or "go on"
    is taken for a duplicate, and never answered.
    """
    async with (
        special_case_of("basics.reply", reply, harness),
        harness.conversation() as conversation,
    ):
        turn = await conversation.post_and_wait()
        await conversation.happens(lambda: False)  # a run may still be winding down
        asked = turn.model_calls
        posted = await conversation.client.post(turn.text, turn.at)
        conversation.require_not_rate_limited(conversation.client.traces.get(turn.text))
        if not await conversation.until(lambda: turn.model_calls > asked):
            raise conversation.finding(
                f"the same text, sent again, does not reach the model: the post was {posted}"
            )


@checks.must("basics.tool-once")
async def tool_once(harness: KernelHarness) -> None:
    """One call by the model is one effect. Else a mail is sent twice."""
    async with harness.conversation(tool=True) as conversation:
        await conversation.hold_run(tool=True, hold="tool")
        await conversation.finish("effect", "unended", "lost")


async def _survives(harness: KernelHarness, what: str, **failure: Any) -> Observed:
    """The run may fail, or try again and finish. It may not hang, nor call a fragment done."""
    async with harness.conversation() as conversation:
        # A server that answers within the request may fail the post instead of the run.
        turn = conversation.start_post(**failure)
        await conversation.finish("lost", "unended")
        if not turn.rules[0].used:
            raise conversation.blocked("the run did not call the model as the first one did")
        state = conversation.state_of(turn)
        # An apology in place of the answer is the server's own choice of words.
        told = [i for i in conversation.items if i.kind == "assistant" and i.text.strip()]
        apology = any(turn.words[0] not in item.text for item in told)
        if state == "finished" and not turn.answered(conversation.items) and not apology:
            raise conversation.finding(
                f"after {what}, the run ended as finished without a whole answer"
            )
        conversation.verify("terminal", "doubled")
        if conversation.cluster.exited:
            raise conversation.finding(f"after {what}, the server's process ended")
        await conversation.require_answer(f"after {what}")
        return Observed(conversation.describe_end(turn))


@checks.must("basics.model-error")
async def model_error(harness: KernelHarness) -> Observed:
    """A model's error ends the run as failed, and the next message works. Else the user stares
    at a spinner, or at an empty reply.
    """
    await _survives(harness, "a 500 from the model", error="server", times=1)
    return await _survives(harness, "a 400 from the model", error="invalid_request")


# Alone, because a process that dies of it would take the other checks' runs with it.
@checks.must("basics.cut-stream", alone=True)
async def cut_stream(harness: KernelHarness) -> Observed:
    """A model connection that drops fails the run or is tried again. Else half an answer passes
    for the whole.
    """
    return await _survives(harness, "a dropped model connection", fault="cut", after=2, times=1)


@checks.should("basics.truncated-stream")
async def truncated_stream(harness: KernelHarness) -> Observed:
    """A model stream that closes cleanly before its end, as when a proxy times out, fails the run
    or is tried again. OpenAI's SDK raises nothing then, so half an answer passes for the whole.
    """
    harness.need_streaming()
    return await _survives(harness, "a model stream cut short", fault="truncate", after=2, times=1)


@checks.must("basics.empty-reply")
async def empty_reply(harness: KernelHarness) -> Observed:
    """After an empty reply from the model, the run ends and the next message is answered. A
    message that is stored without content makes the provider refuse every later request.
    """
    async with (
        special_case_of("basics.reply", reply, harness),
        harness.conversation() as conversation,
    ):
        turn = conversation.start_post(fault="empty", times=1)
        await conversation.finish("lost", "unended")
        if not turn.rules[0].used:
            raise conversation.blocked("the run did not call the model as the first one did")
        await conversation.require_answer("after an empty reply")
        return Observed(conversation.describe_end(turn))


@checks.should("basics.slow-model")
async def slow_model(harness: KernelHarness) -> None:
    """A reply that takes six seconds is answered once. Else an HTTP client's default timeout, or a
    lease that is not renewed, ends or doubles each run in which the model thinks.
    """
    async with (
        special_case_of("basics.reply", reply, harness),
        harness.conversation() as conversation,
    ):
        turn, _ = await conversation.hold_run(hold="start")
        gave_up = await conversation.until(lambda: turn.gate and not turn.gate.held, SLOW_SECONDS)
        await conversation.finish("lost", "unended", "reply")
        if gave_up or not turn.answered(conversation.items):
            end = conversation.describe_end(turn)
            raise conversation.finding(
                f"the server gives up on a reply that takes six seconds: {end}"
            )


@checks.must("basics.cancel")
async def cancel(harness: KernelHarness) -> None:
    """A cancel ends the run as aborted while the model is still talking, and the next message
    works. Else the stop button does nothing.
    """
    harness.need_server_history()
    async with cancelled_run(harness) as (conversation, turn):
        await require_stopped(conversation, turn)
        await conversation.require_answer("after a cancel")


@checks.should("basics.cancel-hangs-up")
async def cancel_hangs_up(harness: KernelHarness) -> None:
    """A cancel closes the connection to the model. Else tokens that nobody reads are paid for."""
    async with cancelled_run(harness) as (conversation, turn):
        assert turn.gate
        call = turn.gate.arrivals[0]
        if not await conversation.until(lambda: call.hung_up, time_left(conversation, turn)):
            raise conversation.finding(
                f"the model call was still open {harness.timeout:g} s after the cancel"
            )


@checks.must("basics.cancel-in-tool")
async def cancel_in_tool(harness: KernelHarness) -> None:
    """After a cancel in the middle of a tool call, a new message is answered. A call that is left
    without a result makes the provider refuse every later request.
    """
    async with harness.conversation(tool=True) as conversation:
        turn, owner = await conversation.hold_run(tool=True, hold="tool")
        await conversation.cancel(turn, at=owner or turn.at)
        # A server may let a tool end before it stops the run.
        await conversation.until(lambda: conversation.state_of(turn), 2 * conversation.quiet_period)
        await conversation.finish("unended", "lost")
        await conversation.require_answer("after a cancel during a tool call")
        conversation.verify("effect")


@checks.must("basics.cancel-before-tool")
async def cancel_before_tool(harness: KernelHarness) -> None:
    """A call that the model finishes after a cancel takes no effect. Else the user is told that
    the run has stopped, and then it pays.
    """
    harness.need_detached_runs()
    async with (
        special_case_of("basics.cancel", cancel, harness),
        harness.conversation(tool=True) as conversation,
    ):
        if not await harness.tools_run():
            raise Skip("the tool waits for a person's approval; allow it in tests")
        turn, owner = await conversation.hold_run(tool=True, hold="start")
        conversation.require_tool_called(turn)
        await conversation.cancel(turn, at=owner or turn.at)
        # A server may end the run only when the model's call is over.
        await conversation.until(lambda: conversation.state_of(turn), 2 * conversation.quiet_period)
        conversation.release()
        if await conversation.happens(lambda: conversation.effects(turn), 2):
            raise conversation.finding("after a cancel, the run went on to call its tool")


@checks.must("basics.live-text")
async def live_text(harness: KernelHarness) -> None:
    """Text reaches a watcher while the model is still talking. Else the reply comes in one lump
    after a long silence.
    """
    harness.need_streaming()
    async with harness.conversation() as conversation, conversation.watch() as watcher:
        turn, _ = await conversation.hold_run(drip=0.05)
        if not await watcher.hears(turn.words[0]):
            raise conversation.no_live_text(watcher)
