"""The suite, and its command."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Annotated, Any

import typer

from qarig.core import Check, Observed, Run, Suite, suite_command
from qarig.kernel_testing.checks import basics, chaos, faults, keys, replicas, tenants
from qarig.kernel_testing.harness.harness import CHECKS_AT_ONCE, KernelHarness
from qarig.kernel_testing.harness.launch import launch, promises_of, resolved
from qarig.kernel_testing.settings import KernelSettings


def _in_its_turn(check: Check[KernelHarness]) -> Check[KernelHarness]:
    async def function(harness: KernelHarness) -> Observed | None:
        async with harness.slots:
            return await check.function(harness)

    # Each wait has a limit of its own, which grows with the settings, and so has the run.
    return replace(check, function=function, timeout=7 * 24 * 3600.0)


class KernelSuite(Suite[KernelSettings, KernelHarness]):
    name = "kernel"
    settings = KernelSettings
    rivals = (("start", "attach", "target"),)

    def checks(self, settings: KernelSettings) -> Sequence[Check[KernelHarness]]:
        groups = (basics, tenants, replicas, faults, chaos, keys)
        return [_in_its_turn(check) for group in groups for check in group.checks]

    def describe(self, settings: KernelSettings) -> str:
        if settings.attach:
            return f"{', '.join(settings.attach)} (driver {settings.driver})"
        count = f"{settings.replicas} replica{'s' * (settings.replicas > 1)}"
        if settings.start:
            return f"{count} of `{settings.start}` (driver {settings.driver})"
        return f"{count} of the built-in {settings.target or 'reference'} kernel"

    def open(
        self, settings: KernelSettings, run: Run
    ) -> AbstractAsyncContextManager[KernelHarness]:
        return launch(settings, run)

    def concurrency(self, settings: KernelSettings) -> int:
        return CHECKS_AT_ONCE

    def time_limit(self, settings: KernelSettings) -> float:
        """Whoever allows the server more time, or asks for more chaos, gets a longer run."""
        settings, usual = resolved(settings), KernelSettings()
        slower = max(1, settings.timeout / usual.timeout, promises_of(settings).recovery / 10)
        starts = 5 * max(0, settings.start_timeout - usual.start_timeout)
        faults = 30 * max(0, settings.chaos_faults - usual.chaos_faults)
        messages = max(0, settings.chaos_messages - usual.chaos_messages)
        return (super().time_limit(settings) + faults + messages) * slower + starts


SUITE = KernelSuite()


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@suite_command(SUITE)
def command(
    driver: Annotated[
        str | None, _flag("NAME", "reference, agentscope, a2a, or module:attribute.")
    ] = None,
    start: Annotated[str | None, _flag("CMD", "Starts one replica; may hold {port}.")] = None,
    replicas: Annotated[int | None, _flag("N", "How many to start; 2 if left out.")] = None,
    attach: Annotated[
        list[str] | None, _flag("URL", "A running replica, once for each. Skips the faults.")
    ] = None,
    target: Annotated[str | None, _flag("NAME", "A kernel that a plugin offers.")] = None,
    tool: Annotated[
        str | None, _flag("NAME", "Your agent's tool that posts its `note` to $TOOL_URL.")
    ] = None,
    fake_port: Annotated[int | None, _flag("N", "A fixed port for the fake model.")] = None,
    chaos_messages: Annotated[int | None, _flag("N", "Messages in the chaos check.")] = None,
    chaos_faults: Annotated[int | None, _flag("N", "Faults in the chaos check.")] = None,
) -> dict[str, Any]:
    """Check an agent server with real stores, several replicas and real faults."""
    return {
        "driver": driver,
        "start": start,
        "replicas": replicas,
        "attach": attach,
        "target": target,
        "tool": tool,
        "fake_port": fake_port,
        "chaos_messages": chaos_messages,
        "chaos_faults": chaos_faults,
    }
