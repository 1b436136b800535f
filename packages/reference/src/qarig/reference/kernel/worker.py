"""Claims runs, keeps their leases, and hands them back when its replica stops."""

import asyncio
import contextlib
import logging
from typing import Protocol

from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import Run
from qarig.reference.kernel.database import StoreError
from qarig.reference.kernel.log import LeaseLostError, Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.signals import Signals

logger = logging.getLogger(__name__)


class _Kernel(Protocol):
    config: KernelConfig
    signals: Signals
    log: Log
    runner: Runner
    lease: float
    interval: float


class Worker:
    def __init__(self, kernel: _Kernel) -> None:
        self.kernel = kernel
        self.held: dict[asyncio.Task[None], Run] = {}

    async def claim_runs(self) -> None:
        kernel = self.kernel
        with kernel.signals.subscribe("runs") as signal:
            while True:
                has_room = len(self.held) < kernel.config.runtime.max_runs
                if has_room and (run := await kernel.log.claim()):
                    task = asyncio.create_task(self.work(run))
                    self.held[task] = run
                    task.add_done_callback(self.held.pop)
                else:
                    await signal.next(kernel.interval)

    async def work(self, run: Run) -> None:
        logger.info("run %s claimed with epoch %d", run.id, run.epoch)
        execution = asyncio.create_task(self.kernel.runner.execute(run))
        keeper = asyncio.create_task(self.keep(run, execution))
        try:
            await execution
        except (LeaseLostError, StoreError) as error:
            logger.warning("run %s given up: %r", run.id, error)
        finally:
            keeper.cancel()

    async def keep(self, run: Run, execution: asyncio.Task[None]) -> None:
        """Renew the lease. Once it is lost, stop paying for the model and the tools."""
        with self.kernel.signals.subscribe(run.id) as signal:
            while True:
                await signal.next(self.kernel.lease / 4)
                with contextlib.suppress(StoreError):
                    if not await self.kernel.log.renew(run):
                        execution.cancel()
                        return

    async def drain(self) -> None:
        """Give the runs a moment to end here, and the rest to the other replicas."""
        if self.held:
            await asyncio.wait(self.held, timeout=self.kernel.interval)
        unfinished = dict(self.held)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(self.kernel.lease):
                for run in unfinished.values():
                    await self.kernel.log.hand_back(run)
