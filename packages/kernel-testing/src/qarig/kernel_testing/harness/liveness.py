"""Notices a server that has stopped working, so that no further check waits for it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from qarig.core import Blocked, CannotRunError, Check, Finding, Inconclusive, Skip
from qarig.kernel_testing.harness.conversation.client import UNANSWERED
from qarig.kernel_testing.harness.harness import KernelHarness

_RUNS_END = "basics.one-terminal"


class Liveness:
    """After a check that went wrong, the next begins only once a plain message has had its run."""

    def __init__(self, harness: KernelHarness) -> None:
        self._harness, self._lock = harness, asyncio.Lock()
        self._in_doubt = harness.traits.run_not_ended is not None
        self._failed_fault: str | None = None
        self._down: Blocked | None = None

    @contextlib.asynccontextmanager
    async def guard(self, check: Check[KernelHarness]) -> AsyncIterator[KernelHarness]:
        async with self._lock:
            if self._in_doubt and not self._down:
                self._in_doubt, self._down = False, await self._probe()
        if down := self._down:
            raise down.violation if down.violation and down.blocker == check.id else down
        try:
            yield self._harness
        except Skip:
            raise
        except Exception as error:
            self._in_doubt = True
            if isinstance(error, Finding) and isinstance(
                told := error.evidence.get("recovery"), dict
            ):
                self._failed_fault = check.id
                if not told["ended"]:
                    self._harness.cluster.stuck_in = self._harness.cluster.stuck_in or check.id
            if isinstance(error, (CannotRunError, TimeoutError, *UNANSWERED)):
                raise Blocked(str(error) or repr(error)) from None
            raise

    async def _probe(self) -> Blocked | None:
        harness, limit = self._harness, 2 * self._harness.timeout
        try:
            await harness.cluster.restore()
            async with harness.conversation() as conversation:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(limit):
                        turn = await conversation.post_until_accepted(timeout=limit)
                        await conversation.until(lambda: conversation.state_of(turn), limit)
                turn = conversation.turns[-1]
                if conversation.state_of(turn):
                    self._failed_fault = None
                    return None
                down = conversation.blocked(
                    f"the server stopped working: a new message got no answer in {limit:g} s"
                )
                if harness.traits.run_not_ended:
                    down = Inconclusive.blocked_by(_RUNS_END, harness.traits.run_not_ended)
        except (Finding, Blocked) as error:
            down = Blocked(f"the server stopped working: {error.summary}", **error.evidence)
        except CannotRunError as error:
            down = Blocked(f"the server stopped working: {error}")
        return Inconclusive.blocked_by(self._failed_fault) if self._failed_fault else down
