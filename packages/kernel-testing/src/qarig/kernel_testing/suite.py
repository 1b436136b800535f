"""The suite `kernel`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from qarig.core import Check, Run, Suite
from qarig.kernel_testing.checks import (
    approvals,
    basics,
    chaos,
    faults,
    keys,
    overlap,
    prompt,
    replicas,
    streams,
    tenants,
    text,
    tools,
)
from qarig.kernel_testing.examples import EXAMPLE
from qarig.kernel_testing.harness.harness import CHECKS_AT_ONCE, KernelHarness
from qarig.kernel_testing.harness.launch import launch
from qarig.kernel_testing.harness.liveness import Liveness
from qarig.kernel_testing.settings import KernelSettings

_GROUPS = (
    basics,
    text,
    tools,
    overlap,
    tenants,
    replicas,
    faults,
    approvals,
    chaos,
    prompt,
    streams,
    keys,
)


class KernelSuite(Suite[KernelSettings, KernelHarness]):
    """Check an agent server with real stores, several replicas and real faults."""

    name = "kernel"
    settings = KernelSettings
    variables = ("QA_POSTGRES_URL", "QA_REDIS_URL")
    exclusive_keys = (("start", "attach", "target"),)
    main_job = "answer a message"
    open_timeout = None
    needs = ("postgres",)
    example = EXAMPLE

    def checks(self, settings: KernelSettings) -> Sequence[Check[KernelHarness]]:
        # Those that run alone come last, so that the others need not wait in between.
        return sorted((c for group in _GROUPS for c in group.checks), key=lambda check: check.alone)

    def describe(self, settings: KernelSettings) -> str:
        driver = "" if settings.driver.lower() == "auto" else f" (driver {settings.driver})"
        if settings.attach:
            return ", ".join(settings.attach) + driver
        count = f"{settings.replicas} replica{'s' * (settings.replicas > 1)}"
        if settings.start:
            return f"{count} of `{settings.start}`{driver}"
        return f"{count} of the built-in {settings.target or 'reference'} kernel"

    @asynccontextmanager
    async def open(self, settings: KernelSettings, run: Run) -> AsyncIterator[Liveness]:
        async with launch(settings, run) as harness:
            yield Liveness(harness)

    def open_check(
        self, opened: Liveness, check: Check[KernelHarness]
    ) -> AbstractAsyncContextManager[KernelHarness]:
        return opened.guard(check)

    def concurrency(self, settings: KernelSettings) -> int:
        return CHECKS_AT_ONCE


SUITE = KernelSuite()
