"""Several replicas share the work."""

import contextlib

from qarig.core import Checks, Inconclusive, Skip
from qarig.kernel_testing.harness.cancels import cancelled_run, not_stopped, require_stopped
from qarig.kernel_testing.harness.channel import chat_platform, require_one_card, wait_connected
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.conversation.watcher import Watcher
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.invariants import out_of_sequence

checks = Checks[KernelHarness](timeout=None)


@checks.must("replicas.cancel")
async def cancel_elsewhere(harness: KernelHarness) -> None:
    """A cancel on one replica stops the run on another. Else the stop button works only when the
    load balancer is kind.
    """
    harness.need_detached_runs()
    async with cancelled_run(harness, elsewhere=True) as (conversation, turn):
        await require_stopped(conversation, turn)


@checks.must("replicas.terminal-final")
async def terminal_final(harness: KernelHarness) -> None:
    """A run that has ended keeps its state, even if the replica that ran it hears of the cancel
    too late. Else two clients disagree for ever on what happened.
    """
    harness.need_detached_runs()
    async with cancelled_run(harness, elsewhere=True) as (conversation, turn):
        if finding := await not_stopped(conversation, turn):
            raise Inconclusive.blocked_by("replicas.cancel", finding)
        if conversation.state_of(turn) == "ended":
            raise Skip("the driver does not say how a run ended: set `state` on its terminal items")
        conversation.release()
        await conversation.happens(lambda: "terminal" in dict(conversation.problems()), 3)
        conversation.verify("terminal")


@checks.must("replicas.watch")
async def watch_elsewhere(harness: KernelHarness) -> None:
    """A watcher on any replica gets the answer and one end of the run. Else the page hangs
    whenever its stream and its post land on different replicas.
    """
    harness.need_detached_runs()
    harness.need_two_replicas()
    async with harness.conversation() as conversation, contextlib.AsyncExitStack() as stack:
        watchers = [
            await stack.enter_async_context(conversation.watch(at=at)) for at in harness.cluster.up
        ]
        turn, _ = await conversation.hold_run()
        for watcher in watchers:
            await watcher.follows_a_run()
        await conversation.finish("lost", "unended")
        for at, watcher in enumerate(watchers, 1):
            await watcher.hears_an_end()
            if (count := len(watcher.terminals)) != 1 or turn.words[-1] not in watcher.text:
                heard = f"{count} terminal events" if count != 1 else "the end, but not the answer"
                summary = f"the run ended, and the watcher on replica {at} heard {heard}"
                raise conversation.finding(summary, **watcher.evidence())


def _words(turn: Turn, text: str) -> str:
    """The answer's words as they occur in the text, by their first letters."""
    return "".join(piece[-1] for piece in text.split(turn.key)[:-1] if piece)


async def _resume_point(conversation: UserConversation, first: Watcher) -> tuple[str | None, str]:
    """Where a client goes on, and the text that it already has by then."""
    if conversation.promises.resume == "snapshot":
        return None, ""
    if conversation.promises.resume == "event":
        items, text = first.items, first.text
    else:
        await conversation.until(lambda: True)
        items = list(conversation.items)
        text = "".join(item.text for item in items if item.kind == "assistant")
    after = next((item.id for item in reversed(items) if item.id), None)
    if after is None and conversation.promises.resume == "event":
        raise conversation.finding(
            "no event of the stream has an id to resume from", **first.evidence()
        )
    return after, text


@checks.must("replicas.resume")
async def resume(harness: KernelHarness) -> None:
    """A stream that is taken up again on another replica has no gap and no repeat. Else a
    reconnect garbles the reply.
    """
    if (promise := harness.promises.resume) == "none":
        raise Skip("the server does not promise to resume a stream: see promises.resume")
    harness.need_detached_runs()
    harness.need_shared_history()
    async with harness.conversation() as conversation:
        async with conversation.watch() as first:
            turn, _ = await conversation.hold_run()
            if harness.traits.streams and not await first.hears(turn.words[0]):
                raise Inconclusive.blocked_by("basics.live-text", conversation.no_live_text(first))
            await first.until(lambda: any(item.id or item.run for item in first.items))
        after, before = await _resume_point(conversation, first)
        if promise == "event":
            # What happens while the client is away has to be replayed.
            await conversation.finish("lost", "unended")
        async with conversation.watch(at=harness.cluster.other_than(0), after=after) as second:
            await second.follows_a_run()
            await conversation.finish("lost", "unended")
            await second.hears_an_end()
        heard, whole = _words(turn, before + second.text), _words(turn, turn.answer)
        found = [] if second.terminals else ["never told the end of the run"]
        if heard != whole:
            found.append(f"garbled the reply: {before + second.text!r} for {turn.answer!r}")
        if promise == "event":
            items, gapless = [*first.items, *second.items], harness.promises.gapless_seq
            found += [f"is out of order: {p.text}" for p in out_of_sequence(items, gapless=gapless)]
        if found:
            summaries = [f"a resumed stream {text}" for text in found]
            raise conversation.findings(summaries, resumed_after=after, **second.evidence())


async def _is_run_once(conversation: UserConversation, at: int) -> None:
    turn, _ = await conversation.hold_run(at=at, hold="start")
    if await conversation.happens(lambda: turn.model_calls > 1, 1.5):
        raise conversation.finding(
            f"the model was asked {turn.model_calls} times at once for {turn}"
        )
    await conversation.finish("lost", "unended")


@checks.must("replicas.one-run")
async def one_run(harness: KernelHarness) -> None:
    """A message is run by one replica, and every replica shows the same history. Else each
    replica that is added multiplies the bill and the effects.
    """
    harness.need_server_history()
    if harness.traits.history_not_shared:
        raise harness.traits.history_not_shared
    harness.need_two_replicas()
    async with harness.conversation() as conversation:
        for at in harness.cluster.up:
            await _is_run_once(conversation, at)
        for at in harness.cluster.up:
            await conversation.wait_idle(at=at)
            conversation.verify("lost", "unended", "doubled", "terminal")


@checks.must("replicas.channel")
async def channel(harness: KernelHarness) -> None:
    """Exactly one replica holds the chat platform's connection, and a reply gives one card. With
    two, the platform splits or doubles its events.
    """
    platform = chat_platform(harness)
    async with harness.conversation() as conversation:
        await wait_connected(conversation, platform)
        await require_one_card(conversation, platform)
