"""Watching a run."""

import contextlib

from qarig.core import Checks, Inconclusive, Skip
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.invariants import out_of_sequence
from qarig.kernel_testing.suite.rig import Rig
from qarig.kernel_testing.suite.turn import Turn
from qarig.kernel_testing.suite.watcher import Watcher

checks = Checks[Rig]()


def _words(turn: Turn, text: str) -> str:
    """The answer's words as they occur in the text, by their first letters."""
    return "".join(piece[-1] for piece in text.split(turn.key)[:-1] if piece)


async def _hears_start(watcher: Watcher, turn: Turn) -> bool:
    return await watcher.until(lambda: turn.words[0] in watcher.text)


@checks.must("basics.live-text")
async def live_text(rig: Rig) -> None:
    """Text reaches a watcher while the model is still talking. Else the reply comes in one lump
    after a long silence.
    """
    if rig.main_call.get("stream") is False:
        raise Skip("the server asks the model for whole replies, not for a stream")
    async with rig.dialogue() as talk, talk.watch() as watcher:
        turn = await talk.say(hold="midway", drip=0.05)
        await talk.held(turn)
        if not await _hears_start(watcher, turn):
            summary = (
                f"no text reached the watcher in the {rig.timeout:g} s that the model was held"
            )
            raise talk.finding(summary, **watcher.evidence())


@checks.must("replicas.watch")
async def watch_elsewhere(rig: Rig) -> None:
    """A watcher on any replica gets the answer and one end of the run. Else the page hangs
    whenever its stream and its post land on different replicas.
    """
    rig.need_two_replicas()
    async with rig.dialogue() as talk, contextlib.AsyncExitStack() as stack:
        watchers = [await stack.enter_async_context(talk.watch(at=at)) for at in rig.up]
        turn = await talk.say(hold="midway")
        await talk.held(turn)
        for watcher in watchers:
            await watcher.follows_a_run()
        await talk.finish("lost", "unended")
        for at, watcher in enumerate(watchers, 1):
            await watcher.hears_an_end()
            if (count := len(watcher.terminals)) != 1 or turn.words[-1] not in watcher.text:
                heard = f"{count} terminal events" if count != 1 else "the end, but not the answer"
                summary = f"the run ended, and the watcher on replica {at} heard {heard}"
                raise talk.finding(summary, **watcher.evidence())


async def _resume_point(talk: Dialogue, first: Watcher) -> tuple[str | None, str]:
    """Where a client goes on, and the text that it already has by then."""
    if talk.rig.promises.resume == "snapshot":
        return None, ""
    if talk.rig.promises.resume == "event":
        items, text = first.items, first.text
    else:
        await talk.until(lambda: True)
        items = list(talk.items)
        text = "".join(item.text for item in items if item.kind == "assistant")
    after = next((item.id for item in reversed(items) if item.id), None)
    if after is None and talk.rig.promises.resume == "event":
        raise talk.finding("no event of the stream has an id to resume from", **first.evidence())
    return after, text


@checks.must("replicas.resume")
async def resume(rig: Rig) -> None:
    """A stream that is taken up again on another replica has no gap and no repeat. Else a
    reconnect garbles the reply.
    """
    if (promise := rig.promises.resume) == "none":
        raise Skip("the server does not promise to resume a stream: see promises.resume")
    rig.need_shared_history()
    async with rig.dialogue() as talk:
        async with talk.watch() as first:
            turn = await talk.say(hold="midway")
            await talk.held(turn)
            streams = rig.main_call.get("stream") is not False
            if streams and not await _hears_start(first, turn):
                raise Inconclusive("no text reached the first watcher", **first.evidence())
            await first.until(lambda: any(item.id or item.run for item in first.items))
        after, before = await _resume_point(talk, first)
        if promise == "event":
            # What happens while the client is away has to be replayed.
            await talk.finish("lost", "unended")
        async with talk.watch(at=rig.other_than(0), after=after) as second:
            await second.follows_a_run()
            await talk.finish("lost", "unended")
            await second.hears_an_end()
        heard, whole = _words(turn, before + second.text), _words(turn, turn.answer)
        found = [] if second.terminals else ["it never told the end of the run"]
        if heard != whole:
            found.append(f"the client has {before + second.text!r} of {turn.answer!r}")
        if promise == "event":
            items, gapless = [*first.items, *second.items], rig.promises.gapless_seq
            found += [problem.text for problem in out_of_sequence(items, gapless=gapless)]
        if found:
            summary = f"a resumed stream went wrong: {'; '.join(found[:3])}"
            raise talk.finding(summary, resumed_after=after, **second.evidence())
