"""A tool call that waits for a person, and the decisions about it.

Servers show a decided call in many ways: as one run or two, with the `waiting` item gone or still
there. So a decision is judged by the tool's effects and by the answers alone.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qarig.core import Blocked, Finding, Inconclusive, Skip
from qarig.core.waiting import cancel_all
from qarig.kernel_testing.drivers.base import Driver, Item
from qarig.kernel_testing.harness import invariants
from qarig.kernel_testing.harness.conversation.client import UNANSWERED, ConversationClient
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import ModelScript, Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.model_fake import Reply, ToolCall

_TRIES = 3


@dataclass
class Approval:
    conversation: UserConversation
    turn: Turn
    waiting: Item
    owner: int
    """The replica that ran the message, if that was looked for, or else the one that took it."""
    _decisions: list[asyncio.Task[None]] = field(default_factory=list)

    @property
    def effects(self) -> int:
        return self.conversation.effects(self.turn)

    @property
    def shown(self) -> bool:
        items = self.conversation.items
        return any(item.kind == "waiting" and item.id == self.waiting.id for item in items)

    @property
    def pending(self) -> bool:
        items = self.conversation.items
        return self.shown and invariants.waits(items) and not self.turn.answered(items)

    def send(
        self, approve: bool, *, at: int | None = None, by: ConversationClient | None = None
    ) -> None:
        """The decision goes on by itself, since some servers answer it only after the run."""
        conversation, replica = self.conversation, self.owner if at is None else at
        what = f"{'an approval' if approve else 'a denial'}{' by another user' if by else ''}"

        async def decide() -> None:
            conversation.note(replica, f"{what} is sent")
            try:
                await (by or conversation.client).decide(self.waiting, approve, replica)
            except (*UNANSWERED, TimeoutError) as error:
                conversation.note(replica, f"{what} gave {error!r}")

        self._decisions.append(asyncio.create_task(decide()))

    async def wait_sent(self) -> None:
        """Wait for the answer to each decision. Raises the driver's `Skip`."""
        await asyncio.gather(*self._decisions)

    async def decide(
        self, approve: bool, *, at: int | None = None, by: ConversationClient | None = None
    ) -> None:
        self.send(approve, at=at, by=by)
        await self.wait_sent()
        self.conversation.require_not_rate_limited(
            (by or self.conversation.client).traces["action"]
        )

    async def wait_settled(self, timeout: float | None = None) -> bool:
        """Wait until the run has answered, or has ended without an answer."""
        conversation, turn = self.conversation, self.turn

        def over() -> bool:
            ended = not self.pending and conversation.state_of(turn)
            return turn.answered(conversation.items) or bool(ended)

        settled = await conversation.until(over, timeout)
        if settled and not turn.answered(conversation.items):
            # What has ended may be the paused run, while the one that resumes it goes on.
            await conversation.until(
                lambda: turn.answered(conversation.items), 2 * conversation.quiet_period
            )
        return settled

    async def require_run(self, when: str, timeout: float | None = None) -> None:
        conversation = self.conversation
        if not await conversation.until(lambda: self.effects, timeout):
            raise self.finding(f"{when}, the tool never ran")
        if not await conversation.until(
            lambda: self.effects > 1 or self.turn.answered(conversation.items), timeout
        ):
            raise self.finding(f"{when}, the tool ran, but the run gave no answer")

    async def require_effects(self, most: int, summary: str) -> None:
        """A slow server gets a whole further run's time to show an effect too many."""
        conversation = self.conversation
        shown = self.finding(summary).evidence.get("request")
        if not await conversation.happens(lambda: self.effects > most) and not self.pending:
            await answers_again(conversation)
        if self.effects > most:
            raise self.finding(summary, **({"request": shown} if shown else {}))

    def finding(self, summary: str, **more: object) -> Finding:
        return self.conversation.finding(summary, effects=self.effects, **more)

    async def aclose(self) -> None:
        await cancel_all(*self._decisions)


def has_failed(conversation: UserConversation, turn: Turn) -> bool:
    """Without run ids, an end after a decision may be another run's, so the model must say so."""
    if not conversation.state_of(turn) or turn.answered(conversation.items):
        return False
    return bool(turn.copies(conversation.items)[0].run or conversation.script.refusal([turn]))


def is_over(conversation: UserConversation, turn: Turn) -> bool:
    return turn.answered(conversation.items) or has_failed(conversation, turn)


async def answers_again(conversation: UserConversation) -> bool:
    """Whether a new message is answered. One may fail while the run before it winds down."""
    for _ in range(_TRIES):
        try:
            turn = await conversation.post_until_accepted(at=conversation.cluster.up[0])
        except Finding:
            return False
        if not await conversation.until(partial(is_over, conversation, turn)):
            return False
        if turn.answered(conversation.items) or conversation.script.refusal([turn]):
            return turn.answered(conversation.items)
    return False


def can_decide(harness: KernelHarness) -> bool:
    return type(harness.driver).decide is not Driver.decide


def _waiting_ids(conversation: UserConversation) -> set[str | None]:
    return {item.id for item in conversation.items if item.kind == "waiting"}


async def ask(
    conversation: UserConversation, *, find_owner: bool = False, **script: Any
) -> Approval:
    """Have the model call the tool. Raises a `Finding` if the tool does not wait."""
    owner, earlier = None, _waiting_ids(conversation)
    if find_owner:
        turn, owner = await conversation.hold_run(tool=True, hold="start")
        conversation.release()
    else:
        # Some servers answer the post only after the decision.
        turn = conversation.start_post(tool=True, **script)

    def waiting() -> Item | None:
        shown = (item for item in reversed(conversation.items) if item.kind == "waiting")
        return next((item for item in shown if item.id not in earlier), None)

    await conversation.until(
        lambda: (
            waiting()
            or conversation.effects(turn)
            or turn.answered(conversation.items)
            or turn.posted not in (None, "accepted")
        )
    )
    if conversation.effects(turn):
        raise conversation.finding("the tool ran before anyone had decided")
    if not (item := waiting()):
        conversation.require_tool_called(turn)
        name = conversation.script.tool_name
        raise conversation.blocked(
            f"the model called {name!r}, but the history has no `waiting` item"
        )
    return Approval(conversation, turn, item, turn.at if owner is None else owner)


def _with_sibling(script: ModelScript, turn: Turn) -> list[Reply]:
    free = ToolCall(name=str(script.free_tool_name), arguments={"note": turn.second_note})
    return [Reply(tool_calls=(free, script.call(turn.note)))]


@contextlib.asynccontextmanager
async def waiting_call(
    harness: KernelHarness, *, find_owner: bool = False, sibling: bool = False
) -> AsyncIterator[Approval]:
    """A new conversation in which a call waits, for a check that goes on to decide it.

    With `sibling`, the same reply first calls the tool that needs no approval.
    """
    async with harness.conversation(approval=True, sibling=sibling) as conversation:
        if not can_decide(harness):
            raise Skip("the driver has no `decide`")
        try:
            calls = partial(_with_sibling, conversation.script) if sibling else None
            approval = await ask(conversation, find_owner=find_owner, calls=calls)
        except Finding as finding:
            raise Inconclusive.blocked_by("approvals.waits", finding) from None
        async with contextlib.aclosing(approval):
            yield approval


async def approvals_work(harness: KernelHarness) -> bool:
    """For the chaos check, which leaves a fault of approvals alone to the checks for it."""
    try:
        async with waiting_call(harness) as approval:
            await approval.decide(True)
            await approval.require_run("after an approval")
    except (Skip, Finding, Blocked):
        return False
    return True
