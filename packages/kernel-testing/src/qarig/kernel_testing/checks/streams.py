"""A protocol's own rules for the order of events. It runs late, so that it covers the whole run."""

from typing import Any

from qarig.core import Checks, Finding, Observed, Skip, evidence
from qarig.core.reports.text import count
from qarig.kernel_testing.drivers.client_history import ClientHistoryDriver
from qarig.kernel_testing.harness.harness import KernelHarness

checks = Checks[KernelHarness](timeout=None)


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
