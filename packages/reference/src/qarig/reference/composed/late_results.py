"""Turns what a background tool left in an inbox into a message, which starts a run."""

from qarig.kernel_testing.kit.rows import Event
from qarig.kernel_testing.stores.connections import connection_to
from qarig.reference.kernel import Kernel
from qarig.tool_offload import Bus, Conversation, hint_text


def task_of(event: Event) -> str | None:
    """The background task whose end this message reports."""
    return event.payload.get("task_id") if event.type == "user_message" else None


async def deliver(kernel: Kernel, bus: Bus, conversation: Conversation) -> bool:
    """Post each hint once. False while another replica is at it, so that the wakeup comes again."""
    conversation_id, inbox = conversation.session_id, conversation.inbox
    async with connection_to(kernel.config.db.url) as connection:
        if not await connection.fetchval("select pg_try_advisory_lock(hashtext($1))", inbox):
            return False
        # A hint leaves the inbox only once it is logged, so an earlier try may have posted it.
        posted = {task_of(event) for event in await kernel.log.events(conversation_id)}
        for hint in await bus.peek(inbox):
            if (task_id := hint["id"]) not in posted:
                details = {"task_id": task_id}
                await kernel.log.post(conversation_id, hint_text(hint), details=details)
            await bus.take(inbox, task_id)
    return True
