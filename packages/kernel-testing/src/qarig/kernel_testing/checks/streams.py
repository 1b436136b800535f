"""What watchers get, and a protocol's own rules for the order of events."""

import contextlib
from functools import partial
from typing import Any

from qarig.core import Checks, Finding, Observed, Skip, evidence
from qarig.core.reports.text import count
from qarig.kernel_testing.checks import basics
from qarig.kernel_testing.drivers.client_history import ClientHistoryDriver
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.special_cases import special_case_of

checks = Checks[KernelHarness](timeout=None)


async def _watch_a_run(harness: KernelHarness, watchers: int) -> None:
    """On the replica that runs it, so that no fault of replicas shows here."""
    async with harness.conversation() as conversation, contextlib.AsyncExitStack() as stack:
        turn, owner = await conversation.hold_run(hold="start")
        opened = [
            await stack.enter_async_context(conversation.watch(at=owner or turn.at))
            for _ in range(watchers)
        ]
        for watcher in opened:
            await watcher.follows_a_run()
        await conversation.finish("lost", "unended")
        for watcher in opened:
            if not await watcher.hears_an_end() or turn.answer not in watcher.text:
                who = "one of two watchers" if watchers > 1 else "a watcher"
                summary = f"{who} did not hear the whole answer and the run's end"
                raise conversation.finding(summary, **watcher.evidence())


@checks.must("streams.two-watchers")
async def two_watchers(harness: KernelHarness) -> None:
    """Two watchers of one run each get the whole answer and its end. Else a second tab takes
    every other word from the first.
    """
    harness.need_detached_runs()
    async with special_case_of("replicas.watch", partial(_watch_a_run, watchers=1), harness):
        await _watch_a_run(harness, 2)


@checks.must("streams.watcher-leaves")
async def watcher_leaves(harness: KernelHarness) -> None:
    """A run goes on to its answer when its watcher hangs up. Else a closed tab or a locked phone
    loses the reply, or leaves the conversation busy for good.
    """
    harness.need_detached_runs()
    async with (
        special_case_of("basics.reply", basics.reply, harness),
        harness.conversation() as conversation,
    ):
        turn, owner = await conversation.hold_run()
        async with conversation.watch(at=owner or turn.at) as watcher:
            await watcher.follows_a_run()
        await conversation.happens(lambda: conversation.state_of(turn))
        conversation.release()
        if not (await conversation.wait_idle() and turn.answered(conversation.items)):
            end = conversation.describe_end(turn)
            raise conversation.finding(f"after its watcher hung up, a run gave no answer: {end}")


# It runs late, so that it covers the whole run.
@checks.must("streams.order", alone=True)
async def order(harness: KernelHarness) -> Observed:
    """Every stream of the run keeps its protocol's order of events, also around tools and errors.
    Else the protocol's own client throws, and the user loses the reply.
    """
    driver = harness.driver
    if not isinstance(driver, ClientHistoryDriver):
        raise Skip("the driver's protocol has no rules for the order of events")
    scripts: list[dict[str, Any]] = [{}, {"error": "invalid_request"}]
    scripts += [{"tool": True}] if harness.settings.tool else []
    for script in scripts:
        async with harness.conversation(tool="tool" in script) as conversation:
            conversation.start_post(**script)
            await conversation.wait_idle()
    if not (streams := [request for request in driver.sent if request.reader.events]):
        raise conversation.blocked("the server sent no event")
    found: dict[str, Finding] = {}
    for request in driver.sent:
        for index, rule in request.reader.violations:
            shown = evidence.stream(request.reader.events, index) | request.trace.evidence()
            found.setdefault(rule, Finding(rule, **shown).because(rule))
    if found:
        raise Finding.first_of(list(found.values()), rules=list(found))
    return Observed(f"{count(len(streams), 'stream')} kept the order of {driver.protocol}")
