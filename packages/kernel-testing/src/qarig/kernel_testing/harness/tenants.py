"""Someone else who tries a user's conversation."""

from typing import Any

from qarig.core import Skip
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.kit.client import Trace

NO_USERS = "for a server that has no users, set tenants = false under [kernel.promises]"


async def stranger(harness: KernelHarness) -> Any:
    if not harness.promises.tenants:
        raise Skip("the server does not promise to keep users apart: see promises.tenants")
    return await harness.new_user()


def require_refusal(conversation: UserConversation, trace: Trace) -> None:
    """An overloaded or absent server did not let the intruder in, but has proved nothing."""
    conversation.require_not_rate_limited(trace)
    if trace.request and trace.status in (None, 502, 503, 504):
        answer = trace.status or "no answer"
        raise conversation.blocked(f"the request got {answer}, not a refusal", **trace.evidence())
