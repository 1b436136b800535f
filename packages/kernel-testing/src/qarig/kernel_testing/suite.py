"""The suite `kernel`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from qarig.core import Check, Clue, Example, Run, Suite
from qarig.core.suites.example import UVICORN
from qarig.kernel_testing.checks import basics, chaos, faults, keys, replicas, tenants
from qarig.kernel_testing.harness.harness import CHECKS_AT_ONCE, KernelHarness
from qarig.kernel_testing.harness.launch import launch
from qarig.kernel_testing.harness.liveness import Liveness
from qarig.kernel_testing.settings import KernelSettings

_A2A_APP = r"(?P<name>\w+) = (FastAPI|Starlette)\("


class KernelSuite(Suite[KernelSettings, KernelHarness]):
    """Check an agent server with real stores, several replicas and real faults."""

    name = "kernel"
    settings = KernelSettings
    variables = ("QA_POSTGRES_URL", "QA_REDIS_URL")
    exclusive_keys = (("start", "attach", "target"),)
    main_job = "answer a message"
    open_timeout = None
    needs = ("postgres",)
    example = Example(
        "An agent server. It gets PORT, DATABASE_URL and the fake model as OPENAI_BASE_URL.",
        {"start": "uvicorn app:app --port {port}", "driver": "a2a"},
        [Clue("*.py", _A2A_APP, {"start": UVICORN, "driver": "a2a"}, sure=False)],
    )

    def checks(self, settings: KernelSettings) -> Sequence[Check[KernelHarness]]:
        groups = (basics, tenants, replicas, faults, chaos, keys)
        return [check for group in groups for check in group.checks]

    def describe(self, settings: KernelSettings) -> str:
        if settings.attach:
            return f"{', '.join(settings.attach)} (driver {settings.driver})"
        count = f"{settings.replicas} replica{'s' * (settings.replicas > 1)}"
        if settings.start:
            return f"{count} of `{settings.start}` (driver {settings.driver})"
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
