"""Someone else who tries a user's conversation."""

import time
from typing import Any

from qarig.core import Skip, wait_for
from qarig.kernel_testing.drivers.base import Posted
from qarig.kernel_testing.harness.conversation.client import ConversationClient
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.kit.client import Trace

NO_USERS = "for a server that has no users, set tenants = false under [kernel.promises]"


async def stranger(harness: KernelHarness) -> Any:
    if not harness.promises.tenants:
        raise Skip("the server does not promise to keep users apart: see promises.tenants")
    return await harness.new_user()


async def post_when_free(
    conversation: UserConversation, client: ConversationClient, text: str
) -> Posted:
    """A run that is still winding down turns everyone away, whoever they are."""
    deadline = time.monotonic() + 2 * conversation.quiet_period

    async def attempt() -> Posted | None:
        posted = await client.post(text, 0)
        return None if posted == "busy" and time.monotonic() < deadline else posted

    # The deadline ends this, so that no post is cut off; a post has a limit of its own.
    return await wait_for(attempt, timeout=10 * conversation.timeout, interval=0.25)


async def require_free_for_owner(conversation: UserConversation) -> None:
    """A lasting 409 is a refusal only if the owner does not get it too."""
    turn = conversation.start_post()
    await conversation.wait_accepted(turn, timeout=conversation.timeout)
    if turn.posted == "busy":
        raise conversation.blocked("the conversation is busy for its owner too")


def require_refusal(conversation: UserConversation, trace: Trace) -> None:
    """An overloaded or absent server did not let the intruder in, but has proved nothing."""
    conversation.require_not_rate_limited(trace)
    if trace.request and trace.status in (None, 502, 503, 504):
        answer = trace.status or "no answer"
        raise conversation.blocked(f"the request got {answer}, not a refusal", **trace.evidence())
